"""Runs the trials of many experiments through `paper_trial`'s program, side by side."""

import collections
import dataclasses
import functools
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from tma_jax.benchmark.protocol import Experiment, Protocol, check_usable, pair_count, plan_trial
from tma_jax.benchmark.results import Outcome, stage_figures
from tma_jax.benchmark.splits import MAX_IMAGES, PADDING, Split, stacked_splits
from tma_jax.benchmark.trial import Update, trial_updates
from tma_jax.data.samples import Samples
from tma_jax.embedding.subspace import MAX_DIMENSIONS
from tma_jax.errors import InputError
from tma_jax.evaluation.ranking import QueryRanks
from tma_jax.learners.methods import LearnerSettings
from tma_jax.learners.tma import Rates, TMASettings
from tma_jax.learners.tma.low_rank import WORKING_BYTES
from tma_jax.numerics.sharding import device_mesh, map_rows
from tma_jax.progress import Progress
from tma_jax.selection import STRATEGIES, SelectorSettings

_OF_THE_SELECTOR = ("selector", "epsilon", "per_probe", "trust_answers")
_OF_THE_PROTOCOL = ("trials", "seed", "batches", "compiled")
_OF_THE_DATA = ("unmatched_probes", "distractors", "images_per_person")
_FAILED = "Training diverged or collapsed: lower eta, alpha and beta, or raise rho."
# Square matrices of its training images that a trial holds at once. XLA took about 47 on a CPU.
_MATRICES = 64
_SHARE_OF_MEMORY = 0.75


class Job(NamedTuple):
    """One trial of one experiment."""

    cell: int  # the experiment's place in the list
    trial: int


class _Traced(NamedTuple):
    """Experiments share a program if this pytree has the same structure for them."""

    settings: TMASettings
    epsilon: Any
    per_probe: Any


def _keeping(settings: Any, names: Sequence[str]) -> Any:
    return type(settings)(**{name: getattr(settings, name) for name in names})


def _is_supported(experiment: Experiment) -> bool:
    selection = experiment.selection
    if selection and selection.selector not in STRATEGIES:
        return False
    return experiment == Experiment(
        experiment.features,
        LearnerSettings(tma=experiment.learner.tma),
        selection and _keeping(selection, _OF_THE_SELECTOR),
        protocol=_keeping(experiment.protocol, _OF_THE_PROTOCOL + _OF_THE_DATA),
    )


def require_supported(experiments: Sequence[Experiment]) -> None:
    if not all(map(_is_supported, experiments)):
        flags = ", --".join([*_OF_THE_SELECTOR[1:], *_OF_THE_PROTOCOL[:-1], *_OF_THE_DATA])
        raise InputError(
            f"--compiled is the paper's experiment. It takes TMA's own flags, --{flags}, and "
            f"--selector none, {', '.join(STRATEGIES)}, but no other."
        )


def has_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def suits_compiling(samples: Samples, experiment: Experiment) -> bool:
    """Whether the compiled trial, which leaves out no image and no axis, is the same method."""
    if not _is_supported(experiment):
        return False
    check_usable(samples, experiment.protocol, one_to_one=False)
    plan = plan_trial(samples, experiment.protocol, 0, experiment.batches)
    most = min(experiment.learner.tma.max_samples, MAX_DIMENSIONS)
    test = max(len(plan.query), len(plan.gallery))
    return sum(map(len, plan.batches)) <= most and test <= MAX_IMAGES


def _traced(experiment: Experiment) -> _Traced:
    settings, selection = experiment.learner.tma, experiment.selection or SelectorSettings()
    settings = dataclasses.replace(settings, **Rates(*settings.rates())._asdict())
    return _Traced(jax.tree.map(np.float32, settings), selection.epsilon, selection.per_probe)


def trial_bytes(splits: Split, width: int, settings: TMASettings) -> int:
    """An upper estimate of the device memory that one of these trials needs."""
    training, test = sum(batch[0].size for batch in splits.batches), splits.test.shape[1]
    side = training if width > MAX_DIMENSIONS else max(training, width)
    values = _MATRICES * side**2 + 8 * test * max(test, side) + 2 * (training + test) * width
    return 4 * values + (0 if settings.solver == "batch" else WORKING_BYTES)


def free_bytes() -> int:
    """Of one accelerator. 0 on a CPU, where `vmap` only makes each loop wait for the slowest."""
    memory = (has_accelerator() and jax.local_devices()[0].memory_stats()) or {}
    return memory.get("bytes_limit", 0) - memory.get("bytes_in_use", 0)


def _at_once(jobs: int, bytes_each: int) -> int:
    """The size of equal groups that fit in memory, so that one program runs them all."""
    most = jax.local_device_count() * max(int(_SHARE_OF_MEMORY * free_bytes()) // bytes_each, 1)
    return math.ceil(jobs / math.ceil(jobs / most))


@functools.partial(jax.jit, static_argnames=("selector", "mesh"))
def _side_by_side(features: jax.Array, inputs: Any, selector: str, mesh: Any) -> Update:
    def one(inputs: Any, features: jax.Array) -> Update:
        split, key_data, (settings, epsilon, per_probe) = inputs
        key, strategy = jax.random.wrap_key_data(key_data), STRATEGIES[selector]
        return trial_updates(features, split, key, settings, epsilon, strategy, per_probe)

    return map_rows(jax.vmap(one, (0, None)), inputs, len(inputs[1]), mesh, features)


def _row(tree: Any, index: int) -> Any:
    return jax.tree.map(lambda array: array[index], tree)


def _outcome(updates: Update, split: Split, seconds: float) -> Outcome:
    if updates.failed.any():
        return _FAILED
    rows, asked = np.concatenate(split.batches), split.test[:, 0] != PADDING
    pairs, stages = pair_count(split.cameras[rows[rows != PADDING]]), []
    for ranks, precisions, people, answers, _ in zip(*updates, strict=True):
        found = QueryRanks(ranks[asked], precisions[asked], Protocol.ap_definition)
        figures = stage_figures(found, people[asked], int(answers), pairs)
        stages.append(figures | {"seconds": seconds / len(split.batches), "fit": []})
    return stages


def run_jobs(
    samples: Samples,
    features: np.ndarray,
    experiments: Sequence[Experiment],
    jobs: Sequence[Job],
    progress: Progress,
) -> Iterator[tuple[Job, Outcome]]:
    """Gives each job as it finishes. The experiments share their protocol."""
    traced, programs = list(map(_traced, experiments)), collections.defaultdict(list)
    # A fit that adapts ρ takes ten times the epochs, and others should not wait for it.
    for job in sorted(jobs, key=lambda job: bool(traced[job.cell].settings.adapts)):
        selection = experiments[job.cell].selection
        selector = selection.selector if selection else "all"
        structure = jax.tree.structure(traced[job.cell])
        programs[selector, experiments[job.cell].batches, structure].append(job)

    protocol, resident = experiments[0].protocol, jax.device_put(features)
    trials = range(protocol.trials or 1)
    keys = np.asarray(
        jax.random.key_data(jax.random.split(jax.random.key(protocol.seed), len(trials)))
    )
    for (selector, batches, _), alike in programs.items():
        splits = stacked_splits(
            samples, [plan_trial(samples, protocol, n, batches) for n in trials]
        )
        settings = traced[alike[0].cell].settings
        size = _at_once(len(alike), trial_bytes(splits, features.shape[1], settings))
        for start in progress(range(0, len(alike), size), f"Trials, {size} at a time"):
            group, started = alike[start : start + size], time.perf_counter()
            filled = group + group[-1:] * (size - len(group))
            each = [(_row(splits, trial), keys[trial], traced[cell]) for cell, trial in filled]
            inputs = jax.tree.map(lambda *arrays: np.stack(arrays), *each)
            updates = jax.device_get(_side_by_side(resident, inputs, selector, device_mesh()))
            seconds = (time.perf_counter() - started) / len(group)
            for index, job in enumerate(group):
                yield job, _outcome(_row(updates, index), each[index][0], seconds)
