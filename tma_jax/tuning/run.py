"""A whole tuning: rounds of training and linking again, within a budget, and then validation."""

import hashlib
import time
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from tma_jax.adaptation import State
from tma_jax.adaptation.intake import with_features
from tma_jax.adaptation.learning import training_people
from tma_jax.adaptation.linking import relinked
from tma_jax.errors import FitError, InputError
from tma_jax.features import cache
from tma_jax.features.cache import CachedRows
from tma_jax.features.dinov2 import Weights
from tma_jax.features.extractors import extractors
from tma_jax.features.tuned import (
    link_confidence,
    short_digests,
    trained_on,
    tuned_descriptor,
    with_link_confidence,
)
from tma_jax.files import content_digest, user_path
from tma_jax.identity import Log, Source
from tma_jax.numerics.compiled import precise_jit
from tma_jax.numerics.sharding import agreed
from tma_jax.progress import Progress, silent
from tma_jax.tuning import core, targets
from tma_jax.tuning.checkpoint import Run, load_run, save_run
from tma_jax.tuning.network import Tail, cached_inputs, pooled_features, starting_point
from tma_jax.tuning.settings import TuningSettings
from tma_jax.tuning.validation import (
    MIN_PEOPLE,
    Verdict,
    believed_people,
    compare,
    confirmed_share,
    held_out,
    near_held_out,
)

_BATCH_ON_A_CPU, _BATCH = 48, 256
_REVIEW_SHARE, _MOST_ROUNDS, _EPOCHS_PER_ROUND = 0.25, 20, 2
_TICKS, _SECONDS_PER_SAVE = 20, 120
# The share of the peak learning rate, by the percentage of the run that is done.
_SCHEDULE = optax.warmup_cosine_decay_schedule(0.1, 1.0, warmup_steps=3, decay_steps=100)
_step = precise_jit(core.step, static_argnames="network")


class Tuned(NamedTuple):
    """`descriptor` names the better features: the tuned ones if `verdict.better`, else the old."""

    descriptor: str
    verdict: Verdict
    guesses: Log  # the better model's links
    steps: int
    first_pass_seconds: float
    seconds: float


class _Job(NamedTuple):
    """What stays the same through a tuning."""

    old: State  # with only the samples that are tuned on
    untrained: np.ndarray  # the held-out samples, and those that may show the same people
    digests: np.ndarray  # of the pictures that this tuning and earlier ones learn from
    tail: Tail
    inputs: CachedRows
    settings: TuningSettings
    progress: Progress


def _batch_size() -> int:
    return _BATCH_ON_A_CPU if jax.default_backend() == "cpu" else _BATCH


def _cameras(state: State) -> np.ndarray:
    return state.people.cameras[state.memory.numbers]


def _pooled(job: _Job, weights: Weights) -> np.ndarray:
    """Of all images, by the weights as they would be stored."""
    stored = jax.tree.map(lambda x: x.astype(np.float16).astype(np.float32), weights)
    features = pooled_features(job.tail, stored, job.inputs, job.progress)
    if not np.isfinite(features).all():
        raise FitError("Tuning diverged; lower its learning rate.")
    return features


def _review(job: _Job, run: Run) -> tuple[State, np.ndarray]:
    """The state on the network as it stands, linked again; and the pooled features."""
    features, head = _pooled(job, run.state.weights), np.asarray(run.targets.lesson.head)
    mean = features.mean(axis=0)
    descriptor = tuned_descriptor(run.state.weights, mean, head, job.tail.size, job.digests)
    state = with_features(job.old, (features - mean) @ head, descriptor)
    state = state.replace(people=job.old.people.with_log(run.log))
    return relinked(state, job.progress), features


def _as_guesses(log: Log) -> Log:
    """IDs may have to last, but the network need not keep learning their mistakes."""
    source = np.where(log.source == Source.REPORTED, Source.GUESS, log.source)
    return log._replace(source=source.astype(np.int8))


def taught_people(state: State, min_link: float | None) -> np.ndarray:
    """The person of each kept sample, by the links of at least that probability."""
    if not state.selection.self_link or (min_link or 0) <= state.selection.min_probability:
        return believed_people(state)
    assert min_link is not None
    # Linking draws a tuned network's probabilities toward one half, so the bound moves with them.
    confidence, _ = link_confidence(state.descriptor)
    least = max(0.5 + (min_link - 0.5) * (2 * confidence - 1), state.selection.min_probability)
    people = state.people.with_log(_as_guesses(state.people.log)).believing(least)
    return people.person[state.memory.numbers]


def _next_targets(
    job: _Job, state: State, features: np.ndarray, head: np.ndarray
) -> tuple[targets.Targets, np.ndarray]:
    people, taught = taught_people(state, job.settings.min_link), ~job.untrained
    if not state.selection.self_link:  # Then a sample that is alone may be anyone.
        taught &= np.bincount(people)[people] > 1
    return targets.targets_and_proxies(features, people, _cameras(state), taught, head)


def _count_rounds(job: _Job, review_seconds: float) -> int:
    if not job.old.selection.self_link:
        return 1
    if steps := job.settings.steps:
        rounds = min(steps * _batch_size() / (_EPOCHS_PER_ROUND * len(job.untrained)), steps)
    else:
        rounds = _REVIEW_SHARE * 60 * (job.settings.minutes or 0) / review_seconds
    return min(max(round(rounds), 1), _MOST_ROUNDS)


def _start(job: _Job, weights: Weights, head: np.ndarray | None) -> Run:
    started, old = time.perf_counter(), job.old
    features = _pooled(job, weights)
    if head is None:
        head = targets.whitening_head(
            *(x[~job.untrained] for x in (features, believed_people(old), _cameras(old)))
        )
    next_targets, proxies = _next_targets(job, old, features, head)
    state, log = core.init(weights, jax.numpy.asarray(proxies)), _as_guesses(old.people.log)
    seconds = agreed(time.perf_counter() - started)
    return Run(state, next_targets, log, _count_rounds(job, seconds), review_seconds=seconds)


def _trained(job: _Job, run: Run) -> Run:
    """One step, with a cosine schedule over the whole run."""
    started, settings, share = time.perf_counter(), job.settings, run.done / run.rounds
    assert settings.learning_rate is not None
    rate = settings.learning_rate * float(_SCHEDULE(100 * share))
    rng = np.random.default_rng([job.old.seed, run.steps])
    batch = targets.draw_batch(run.targets, _batch_size(), rng)
    key, (lesson, own) = jax.random.key(rng.integers(1 << 30)), run.targets
    inputs = np.asarray(job.inputs[batch])
    state, _ = _step(run.state, key, inputs, own[batch], lesson, rate, network=job.tail)
    jax.block_until_ready(state)
    took = agreed(time.perf_counter() - started)
    if settings.minutes:
        reviews = (run.rounds - run.linked) * run.review_seconds
        left = 60 * settings.minutes - run.seconds - reviews
        done = run.done + (run.rounds - run.done) * took / max(left, took)
    else:
        done = run.rounds * (run.steps + 1) / (settings.steps or 1)
    return run._replace(state=state, done=done, steps=run.steps + 1, seconds=run.seconds + took)


def _linked(job: _Job, run: Run) -> Run:
    started = time.perf_counter()
    state, features = _review(job, run)
    next_targets, proxies = _next_targets(job, state, features, run.targets.lesson.head)
    took = agreed(time.perf_counter() - started)
    return run._replace(
        state=run.state._replace(centres=jax.numpy.asarray(proxies)),
        targets=next_targets,
        log=state.people.log,
        linked=int(run.done),
        seconds=run.seconds + took,
        review_seconds=took,
    )


def _rounds(job: _Job, run: Run, checkpoint: Path | None, fingerprint: str) -> Run:
    """Trains to the end. It saves now and then, and when it is interrupted."""
    saved_at, ticks = run.seconds, _TICKS * run.rounds
    try:
        for tick in job.progress(range(int(_TICKS * run.done), ticks), "Tuning"):
            while run.done < run.rounds and _TICKS * run.done < tick + 1:
                run = _linked(job, run) if run.done >= run.linked + 1 else _trained(job, run)
                if run.seconds - saved_at > _SECONDS_PER_SAVE and checkpoint:
                    save_run(run, checkpoint, fingerprint)
                    saved_at = run.seconds
    finally:
        if checkpoint:
            save_run(run, checkpoint, fingerprint)
    return run


def tune(
    state: State,
    paths: Any,
    settings: TuningSettings,
    *,
    checkpoint: str | Path | None = None,
    progress: Progress = silent,
) -> Tuned:
    """Trains DINOv2 on the state's label log, and compares the result with the state's model.

    Args:
        state: of `tma_jax.adaptation`, with a named descriptor. If it clusters, tuning
            learns from its links too, and links again as the network improves.
        paths: the image file of each sample, by its number. None marks one that is gone.
        settings: the budget.
        checkpoint: a file from which an interrupted tuning resumes. It is deleted at the end.

    Returns:
        The better descriptor, with its features of the tuned-on images cached, and the reason.
    """
    if not (descriptor := state.descriptor):
        raise InputError("Tuning describes the pictures itself, so it takes no ready-made vectors.")
    started = time.perf_counter()
    checkpoint = None if checkpoint is None else user_path(checkpoint)
    state = relinked(state, progress)
    memory = state.memory.take(np.flatnonzero([bool(paths[n]) for n in state.memory.numbers]))
    old = state.replace(kept=memory.for_learning(training_people(state)))
    files = [paths[number] for number in old.memory.numbers]
    digests = [content_digest(file) for file in progress(files, "Reading images")]
    short, earlier = short_digests(digests), trained_on(descriptor)
    held, guesses = held_out(old, np.isin(short, earlier)), state.people.log.by(Source.GUESS)
    if (people := len(np.unique(believed_people(old)[held]))) < MIN_PEOPLE:
        return Tuned(descriptor, Verdict(people, 0.0, 0.0, 0.0), guesses, 0, 0.0, 0.0)
    tail, weights, head = starting_point(descriptor, settings.first_block)
    settings = settings.with_rate(tail.first_block)
    inputs = cached_inputs(tail, files, digests, progress)
    untrained = held | near_held_out(old, held)
    learned = np.union1d(earlier, short[~untrained])
    job = _Job(old, untrained, learned, tail, inputs, settings, progress)
    given = [column.tolist() for column in state.people.log]
    about = (digests, given, _cameras(old).tolist(), descriptor, state.seed, settings, tail)
    fingerprint = hashlib.sha256(repr(about).encode()).hexdigest()
    run = (checkpoint and load_run(checkpoint, fingerprint, weights)) or _start(job, weights, head)
    first_pass = time.perf_counter() - started
    run = _rounds(job, run, checkpoint, fingerprint)

    started = time.perf_counter()
    new, features = _review(job, run)
    if (verdict := compare(old, new, held)).better:
        share, last = confirmed_share(old, new, held), int(state.ledger.numbers[-1])
        descriptor = with_link_confidence(new.descriptor, round(share, 2), last)
        guesses = new.people.log.by(Source.GUESS)
        ((name, extractor),) = extractors(descriptor).items()
        cache.store_rows(
            name, extractor, digests, (features - features.mean(axis=0)) @ run.targets.lesson.head
        )
    if checkpoint:
        checkpoint.unlink()
    seconds = run.seconds + time.perf_counter() - started
    return Tuned(descriptor, verdict, guesses, run.steps, first_pass, seconds)


def adopt(state: State, paths: Any, tuned: Tuned, *, progress: Progress = silent) -> State:
    """The state on the better descriptor's features, ready for `update`. Its IDs stay."""
    if tuned.descriptor == state.descriptor:
        return state
    files = [paths[number] for number in state.memory.numbers]
    rows = cache.file_features(files, list(map(content_digest, files)), tuned.descriptor, progress)
    return with_features(state, rows, tuned.descriptor, progress).with_guesses(tuned.guesses)
