"""Wrote adapter_v2.npz and its expected scores, by the first code that had that version."""

from pathlib import Path

import numpy as np

import tma_jax

FOLDER = Path(__file__).parent

if __name__ == "__main__":
    stored = np.load(FOLDER / "fae5127" / "expected.npz")
    features, identities, cameras = (stored[n] for n in ("features", "identities", "cameras"))
    adapter = tma_jax.Adapter(selection=tma_jax.SelectorSettings("semi_supervised"))
    adapter.add_batch(features[:20], cameras[:20], identities[:20])
    adapter.update()
    adapter.add_batch(features[20:40], cameras[20:40])
    adapter.record(*adapter.propose(3).T, [True, False, None])
    tma_jax.save_adapter(adapter, FOLDER / "adapter_v2.npz")
    scores = adapter.matcher.scores(features[:6], features[:6])
    np.savez(FOLDER / "expected_v2.npz", scores=scores, questions=adapter.propose(3))
