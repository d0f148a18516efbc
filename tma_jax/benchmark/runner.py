"""Runs the trials of benchmarks, stage by stage, and resumes an interrupted one."""

import contextlib
import dataclasses
import functools
import hashlib
import inspect
import json
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tma_jax.adaptation import Adapter, Oracle, answer_batch
from tma_jax.benchmark import compiled
from tma_jax.benchmark import protocol as protocols
from tma_jax.benchmark.compiled import Job
from tma_jax.benchmark.identifying import as_delivered, id_figures, identify_stage
from tma_jax.benchmark.protocol import Experiment, Protocol
from tma_jax.benchmark.results import Outcome, Stage, gather, mean_stages, stage_figures
from tma_jax.benchmark.scoring import gallery_scores, pooled_queries, rank_samples, same_samples
from tma_jax.benchmark.splits import stacked_splits
from tma_jax.data.samples import Samples, codes
from tma_jax.embedding.subspace import narrowed
from tma_jax.errors import FitError
from tma_jax.evaluation.ranking import QueryRanks
from tma_jax.features.cache import Rows, fingerprint, sample_features
from tma_jax.files import atomic_write, content_digest, user_path
from tma_jax.learners.matcher import Matcher
from tma_jax.learners.methods import LearnerSettings
from tma_jax.numerics.sharding import across_hosts
from tma_jax.progress import Progress, silent
from tma_jax.storage.adapters import load_adapter, save_adapter
from tma_jax.storage.settings import settings_content
from tma_jax.tuning import TuningSettings, adopt, tune

_NARROWED_UP_TO = 4096


def _fixed_rows(samples: Samples, experiment: Experiment, progress: Progress) -> Rows | None:
    """The features of a whole run. None where tuning changes them from stage to stage."""
    if experiment.tuning and samples.features is None:
        return None
    return sample_features(samples, experiment.features, progress)


def _own_code(experiment: Experiment) -> list[Any]:
    learner, selection = experiment.learner, experiment.selection
    choices = learner.method, learner.tma.loss, selection.selector if selection else ""
    return [choice for choice in choices if not isinstance(choice, str)]


def _definition(code: Any) -> Any:
    """A function's source and the values bound to it, without its address where that can be."""
    if isinstance(code, tuple):
        return list(map(_definition, code))
    if isinstance(code, functools.partial):
        return _definition((code.func, code.args, *code.keywords.items()))
    if not inspect.isfunction(code := inspect.unwrap(code)):
        return type(code).__name__, getattr(code, "__dict__", code)
    try:
        source: Any = inspect.getsource(code)
    except OSError:  # It was typed at a prompt.
        source = code.__code__.co_code, code.__code__.co_consts, code.__code__.co_names
    bound = [cell.cell_contents for cell in code.__closure__ or ()]
    return source, code.__defaults__, [x for x in bound if not inspect.isfunction(x)]


def _digest(content: Any) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]


def _data_key(samples: Samples, rows: Rows | None) -> str:
    """Changes with the data and the code, so that nothing stale is used."""
    labels = [column.tolist() for column in (samples.identities, samples.cameras, samples.parts)]
    code = [file.read_bytes() for file in sorted(Path(__file__).parents[1].rglob("*.py"))]
    data = fingerprint(np.vectorize(content_digest)(samples.paths) if rows is None else rows)
    return _digest((labels, data, code, jax.__version__, jax.process_count()))


def _settings_key(data_key: str, experiment: Experiment) -> str:
    own_code = _definition(tuple(_own_code(experiment)))
    return _digest((data_key, settings_content(experiment), own_code))


def _record(folder: Path | None, trial: int) -> Path:
    return Path(folder or "", f"trial-{trial}.json")


def _saved_stages(folder: Path | None, trial: int) -> list[Stage]:
    record = _record(folder, trial)
    return json.loads(record.read_text()) if folder and record.exists() else []


def _save_stages(folder: Path, trial: int, stages: list[Stage]) -> None:
    with atomic_write(_record(folder, trial)) as stream:
        stream.write(json.dumps(stages).encode())


def _ranking(
    matcher: Matcher,
    samples: Samples,
    rows: Rows,
    plan: protocols.Plan,
    protocol: Protocol,
    itself: np.ndarray,
) -> QueryRanks:
    _, query, gallery = plan
    queries = pooled_queries(samples, rows, query) if protocol.multi_query else rows[query]
    scores = gallery_scores(matcher, queries, rows[gallery], reranked=protocol.rerank)
    sides = samples.take(query), samples.take(gallery)
    return rank_samples(scores, *sides, protocol.ap_definition, itself)


def _tune(
    adapter: Adapter, samples: Samples, settings: TuningSettings, checkpoint: Path | None
) -> dict[str, float]:
    paths = samples.paths
    tuned = tune(adapter.state, paths, settings, checkpoint=checkpoint, progress=adapter.progress)
    adapter.state = adopt(adapter.state, paths, tuned, progress=adapter.progress)
    return {
        "tuned_kept": float(tuned.verdict.better),
        "held_out_before": tuned.verdict.before,
        "held_out_after": tuned.verdict.after,
        "tuning_steps": tuned.steps,
        "tuning_seconds": tuned.seconds,
        "first_pass_seconds": tuned.first_pass_seconds,
    }


def _run_trial(
    number: int,
    experiment: Experiment,
    samples: Samples,
    rows: Rows | None,
    folder: Path | None,
    progress: Progress,
) -> list[Stage]:
    protocol, selection = experiment.protocol, experiment.selection
    plan = protocols.plan_trial(samples, protocol, number, experiment.batches)
    training, total = samples.take(np.concatenate(plan.batches)), experiment.stages
    seed = int(np.random.default_rng([protocol.seed, number]).integers(1 << 30))
    cold = protocol.cold_start or experiment.clusters
    given = 0 if cold else protocols.pair_count(samples.cameras[plan.batches[0]])
    record = _record(folder, number)
    saved = [record.with_suffix(f".stage-{done}.npz") for done in range(total + 1)]
    stages = _saved_stages(folder, number)
    itself = same_samples(samples.take(plan.query), samples.take(plan.gallery))
    adapter = Adapter(
        experiment.learner,
        selection,
        experiment.stream,
        descriptor=experiment.features if rows is None else None,
        seed=seed,
        progress=progress,
    )
    delivery = as_delivered(training, protocol, seed) if experiment.clusters else None
    if 0 < len(stages) < total:
        adapter = load_adapter(saved[len(stages)], progress, code=_own_code(experiment))

    def described(which: np.ndarray | slice) -> Rows:
        if rows is not None:
            return rows[which]
        features = adapter.state.descriptor or experiment.features
        return sample_features(samples.take(which), features, progress)

    for stage in progress(range(len(stages), total), "Stages"):
        started, batch = time.perf_counter(), plan.batches[stage % len(plan.batches)]
        extras: dict[str, Any] = {}
        if delivery:
            identify_stage(adapter, delivery, described(batch), stage)
        elif selection and (stage or cold):
            share = selection.budget and (selection.budget - adapter.answers) // (total - stage)
            adapter.add_batch(described(batch), samples.cameras[batch], budget=share)
            answer_batch(adapter, Oracle(training.identities, selection.label_noise, seed + stage))
        else:
            adapter.add_batch(described(batch), samples.cameras[batch], samples.identities[batch])
        if experiment.tuning:
            trained = delivery.samples if delivery else training
            checkpoint = folder and record.with_suffix(".tuning.npz")
            extras |= _tune(adapter, trained, experiment.tuning.shared_among(total), checkpoint)
        extras |= id_figures(adapter, delivery) if delivery else {}
        adapter.update()
        seconds, matcher = time.perf_counter() - started, adapter.matcher
        ranking = _ranking(matcher, samples, described(slice(None)), plan, protocol, itself)
        effort = given + adapter.answers, protocols.pair_count(training.cameras)
        figures = stage_figures(ranking, codes(samples.identities)[plan.query], *effort)
        reports = [model.report for model in matcher.parts[0].models]
        stages.append(figures | extras | {"seconds": seconds, "fit": reports})
        if folder:
            if len(stages) < total:
                save_adapter(adapter, saved[len(stages)])
            _save_stages(folder, number, stages)  # It names the state to use, so it comes second.
            saved[stage].unlink(missing_ok=True)
    return stages


def _shared_rows(rows: Rows | None, least: int) -> Rows | None:
    """Learners see only the PCA subspace, which a rigid motion does not change. So trials can share
    one that leaves fewer columns, as long as those are still too many to be taken as they are."""
    if rows is not None and max(len(rows), least) < min(_NARROWED_UP_TO, rows.shape[1] / 2):
        return narrowed(rows, least)
    return rows


def _run_jobs(
    samples: Samples,
    rows: Rows | None,
    experiments: Sequence[Experiment],
    jobs: list[Job],
    folders: Sequence[Path | None],
    progress: Progress,
) -> Iterator[tuple[Job, Outcome]]:
    protocol = experiments[0].protocol
    is_alone = protocol.trials == len(experiments) == 1

    @functools.lru_cache(maxsize=1)
    def rows_for(max_dimensions: int) -> Rows | None:
        return rows if is_alone or protocol.multi_query else _shared_rows(rows, max_dimensions + 1)

    if protocol.compiled:
        features = np.asarray(rows_for(LearnerSettings.max_dimensions))
        for job, outcome in compiled.run_jobs(samples, features, experiments, jobs, progress):
            if (folder := folders[job.cell]) and isinstance(outcome, list):
                _save_stages(folder, job.trial, outcome)
            yield job, outcome
        return
    failed: set[int] = set()
    for job in progress(jobs, "Trials"):
        experiment, folder = experiments[job.cell], folders[job.cell]
        if job.cell in failed:
            continue
        shared = rows_for(experiment.learner.max_dimensions)
        try:
            with across_hosts() if protocol.trials == 1 else contextlib.nullcontext():
                outcome = _run_trial(job.trial, experiment, samples, shared, folder, progress)
        except FitError as error:
            outcome = str(error)
            failed.add(job.cell)
        yield job, outcome


def _results(experiment: Experiment, trials: list[Outcome]) -> dict[str, Any]:
    results = {"configuration": settings_content(experiment)}
    finished = [outcome for outcome in trials if isinstance(outcome, list)]
    if len(finished) < len(trials):
        return results | {"error": next(x for x in trials if isinstance(x, str))}
    return results | {"stages": mean_stages(finished), "trials": finished}


def run_experiments(
    samples: Samples,
    experiments: Sequence[Experiment],
    checkpoints: str | os.PathLike | None,
    progress: Progress,
    *,
    keep: bool,
) -> list[dict[str, Any]]:
    """The results of experiments that share their features, protocol and tuning.

    One whose fit fails has an `error`. With `keep`, finished trials stay in `checkpoints`.
    """
    protocol = experiments[0].protocol
    one_to_one = any(one.selection and one.selection.one_to_one for one in experiments)
    protocols.check_usable(samples, protocol, one_to_one=one_to_one)
    queried = np.isin(samples.identities, samples.identities[samples.parts == "query"])
    samples = samples.take((samples.parts != "multi_query") | (queried & protocol.multi_query))
    count = protocol.trials or (1 if protocols.has_partition(samples) else 10)
    protocol = dataclasses.replace(protocol, trials=count)
    experiments = [dataclasses.replace(one, protocol=protocol) for one in experiments]
    plan = protocols.plan_trial(samples, protocol, 0, max(one.batches for one in experiments))
    if protocol.compiled:  # It refuses what it cannot run before any picture is read.
        compiled.require_supported(experiments)
        stacked_splits(samples, [plan])
    with across_hosts():
        rows = _fixed_rows(samples, experiments[0], progress)

    folders: Sequence[Path | None] = [None] * len(experiments)
    if checkpoints:
        data_key, process = _data_key(samples, rows), jax.process_index()
        names = [f"checkpoint-{_settings_key(data_key, one)}-{process}" for one in experiments]
        folders = [user_path(checkpoints) / name for name in names]
    mine = range(count)[jax.process_index() :: jax.process_count()] if count > 1 else range(1)
    outcomes: dict[Job, Outcome] = {}
    jobs = [Job(cell, trial) for cell in range(len(experiments)) for trial in mine]
    for job in jobs:
        if (
            len(stages := _saved_stages(folders[job.cell], job.trial))
            == experiments[job.cell].stages
        ):
            outcomes[job] = stages
    if left := [job for job in jobs if job not in outcomes]:
        outcomes.update(_run_jobs(samples, rows, experiments, left, folders, progress))
    trials: list[list[Outcome]] = [[] for _ in experiments]
    for (cell, _), outcome in gather(outcomes):
        trials[cell].append(outcome)
    for folder in folders:
        if folder and not keep and folder.exists():
            shutil.rmtree(folder)
    return list(map(_results, experiments, trials))


def run_benchmark(
    samples: Samples,
    experiment: Experiment,
    checkpoints: str | os.PathLike | None = None,
    progress: Progress = silent,
    *,
    keep: bool = False,
) -> dict[str, Any]:
    """What `tma benchmark` does, also for a learner, loss or selector of your own.

    Under `jax.distributed`, processes share out the trials, or shard the rows of a single one.

    Args:
        samples: from `read_samples`, with identities.
        experiment: the features, the learner, the selector and the protocol.
        checkpoints: a folder from which an interrupted run resumes. It starts again if the
            source of your own function has changed, but cannot see changes in what that calls.
        keep: leave the finished trials in `checkpoints`, so that the same call costs nothing.

    Returns:
        JSON values: the `configuration`, which names your own code as "custom:NAME", the mean
        figures of the `stages`, and those of each of the `trials`.
        There, `query_ranks` has the rank of each query's best match, or 0 if it has none, and
        `query_people` numbers its person. `compare` reads both.

    >>> people, blank = (np.arange(16) // 2).astype(str), np.full(16, "")
    >>> samples = Samples(blank, people, blank, blank, features=np.eye(8).repeat(2, axis=0))
    >>> plain = Experiment(learner=LearnerSettings("euclidean", max_dimensions=8))
    >>> run_benchmark(samples, plain)["stages"][0]["rank1"]
    100.0
    """
    (results,) = run_experiments(samples, [experiment], checkpoints, progress, keep=keep)
    if "error" in results:
        raise FitError(results["error"])
    return results
