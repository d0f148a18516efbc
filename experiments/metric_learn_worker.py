"""Fits one metric-learn estimator. It runs in an environment of its own, without tma_jax."""

import sys
import time

import metric_learn
import numpy as np

if __name__ == "__main__":
    name, source, target = sys.argv[1:]
    data, started = np.load(source), time.perf_counter()
    model = getattr(metric_learn, name)(random_state=0).fit(data["samples"], data["labels"])
    np.savez(target, components=model.components_, seconds=time.perf_counter() - started)
