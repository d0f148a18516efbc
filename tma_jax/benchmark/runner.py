"""Runs the trials of a benchmark, stage by stage, and resumes an interrupted one."""

import contextlib
import functools
import hashlib
import inspect
import json
import shutil
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tma_jax.adaptation import Adapter, Oracle, answer_batch
from tma_jax.benchmark import protocol as protocols
from tma_jax.benchmark.identifying import as_delivered, id_figures, identify_stage
from tma_jax.benchmark.protocol import Experiment, Protocol
from tma_jax.benchmark.results import Stage, gather, mean_stages, stage_figures
from tma_jax.benchmark.scoring import gallery_scores, pooled_queries, rank_samples
from tma_jax.benchmark.trial import random_splits, trial_ranks
from tma_jax.data.samples import Samples, codes
from tma_jax.embedding.subspace import narrowed
from tma_jax.errors import InputError
from tma_jax.evaluation.ranking import QueryRanks
from tma_jax.features.cache import Rows, fingerprint, sample_features
from tma_jax.files import atomic_write, content_digest
from tma_jax.learners.matcher import Matcher
from tma_jax.learners.methods import LearnerSettings
from tma_jax.numerics.sharding import across_hosts, map_trials
from tma_jax.progress import Progress, silent
from tma_jax.selection import SelectorSettings
from tma_jax.storage.adapters import load_adapter, save_adapter
from tma_jax.storage.settings import settings_content
from tma_jax.tuning import TuningSettings, adopt, tune

_NARROWED_UP_TO = 4096


def fixed_rows(samples: Samples, experiment: Experiment, progress: Progress) -> Rows | None:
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


def run_key(samples: Samples, rows: Rows | None, experiment: Experiment) -> str:
    """Changes with the data, the settings and the code, so that nothing stale is used."""
    labels = [column.tolist() for column in (samples.identities, samples.cameras, samples.parts)]
    code = [file.read_bytes() for file in sorted(Path(__file__).parents[1].rglob("*.py"))]
    data = fingerprint(np.vectorize(content_digest)(samples.paths) if rows is None else rows)
    settings = settings_content(experiment), _definition(tuple(_own_code(experiment)))
    run = (settings, labels, data, code, jax.__version__, jax.process_count())
    return hashlib.sha256(repr(run).encode()).hexdigest()[:16]


def _ranking(
    matcher: Matcher, samples: Samples, rows: Rows, plan: protocols.Plan, protocol: Protocol
) -> QueryRanks:
    _, query, gallery = plan
    queries = pooled_queries(samples, rows, query) if protocol.multi_query else rows[query]
    scores = gallery_scores(matcher, queries, rows[gallery], reranked=protocol.rerank)
    return rank_samples(scores, samples.take(query), samples.take(gallery), protocol.ap_definition)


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
    training, total = samples.take(np.concatenate(plan.batches)), len(plan.batches)
    seed = int(np.random.default_rng([protocol.seed, number]).integers(1 << 30))
    if experiment.clusters:
        total = 1 if selection and selection.budget == 0 else 2
    cold = protocol.cold_start or experiment.clusters
    given = 0 if cold else protocols.pair_count(samples.cameras[plan.batches[0]])
    record = Path(folder or "", f"trial-{number}.json")
    saved = [record.with_suffix(f".stage-{done}.npz") for done in range(total + 1)]
    stages = json.loads(record.read_text()) if folder and record.exists() else []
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
        ranking = _ranking(matcher, samples, described(slice(None)), plan, protocol)
        effort = given + adapter.answers, protocols.pair_count(training.cameras)
        figures = stage_figures(ranking, codes(samples.identities)[plan.query], *effort)
        reports = [model.report for model in matcher.parts[0].models]
        stages.append(figures | extras | {"seconds": seconds, "fit": reports})
        if folder:
            if len(stages) < total:
                save_adapter(adapter, saved[len(stages)])
            with atomic_write(record) as stream:  # It names the state to use, so it comes second.
                stream.write(json.dumps(stages).encode())
            saved[stage].unlink(missing_ok=True)
    return stages


def _run_compiled(
    experiment: Experiment, samples: Samples, rows: Rows | None, count: int
) -> list[list[Stage]]:
    protocol, settings = experiment.protocol, experiment.learner.tma
    paper = Experiment(
        experiment.features,
        LearnerSettings(tma=settings),
        experiment.selection and SelectorSettings("dominant_sets"),
        protocol=Protocol(protocol.trials, protocol.seed, protocol.batches, compiled=True),
    )
    if experiment != paper:
        raise InputError(
            "--compiled is the paper's experiment: it takes --selector none or dominant_sets, "
            "TMA's own flags, --trials, --batches and --seed, and no other."
        )
    splits = random_splits(samples, count, experiment.batches, protocol.seed)
    keys, started = jax.random.split(jax.random.key(protocol.seed), count), time.perf_counter()

    def trial(inputs: Any, features: jax.Array) -> Any:
        return trial_ranks(features, inputs[0], jax.random.wrap_key_data(inputs[1]), None, settings)

    inputs = (splits, np.asarray(jax.random.key_data(keys)))
    with across_hosts():
        ranks, answers = jax.device_get(
            jax.jit(map_trials, static_argnums=0)(trial, inputs, np.asarray(rows))
        )
    shared = {"seconds": (time.perf_counter() - started) / answers.size, "fit": []}
    pairs = sum(batch.shape[1] for batch in splits.batches) ** 2
    people = codes(samples.identities)[splits.test[..., 0]]

    def stage(trial: int, batch: int) -> Stage:
        found = QueryRanks(ranks[trial, batch], 1 / ranks[trial, batch], "step")
        return stage_figures(found, people[trial], int(answers[trial, batch]), pairs) | shared

    return [[stage(trial, batch) for batch in range(experiment.batches)] for trial in range(count)]


def run_benchmark(
    samples: Samples,
    experiment: Experiment,
    checkpoints: Path | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """What `tma benchmark` does, also for a learner, loss or selector of your own.

    Under `jax.distributed`, processes share out the trials, or shard the rows of a single one.

    Args:
        samples: from `read_samples`, with identities.
        experiment: the features, the learner, the selector and the protocol.
        checkpoints: a folder from which an interrupted run resumes. It starts again if the
            source of your own function has changed, but cannot see changes in what that calls.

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
    protocol, selection = experiment.protocol, experiment.selection
    protocols.check_usable(samples, protocol, one_to_one=bool(selection and selection.one_to_one))
    queried = np.isin(samples.identities, samples.identities[samples.parts == "query"])
    samples = samples.take((samples.parts != "multi_query") | (queried & protocol.multi_query))
    count = protocol.trials or (1 if protocols.has_partition(samples) else 10)
    protocols.plan_trial(samples, protocol, 0, experiment.batches)
    with across_hosts():
        rows = fixed_rows(samples, experiment, progress)
    configuration = settings_content(experiment)
    configuration["protocol"]["trials"] = count
    folder = None
    if checkpoints:
        folder = (
            checkpoints / f"checkpoint-{run_key(samples, rows, experiment)}-{jax.process_index()}"
        )
    # Learners see only the PCA subspace, which a rigid motion does not change. So trials can share
    # one that leaves fewer columns, as long as those are still too many to be taken as they are.
    if rows is not None and count > 1 and not protocol.multi_query:
        least = experiment.learner.max_dimensions + 1
        if max(len(rows), least) < min(_NARROWED_UP_TO, rows.shape[1] / 2):
            rows = narrowed(rows, least)
    if protocol.compiled:
        every = _run_compiled(experiment, samples, rows, count)
    else:
        mine = range(count)[jax.process_index() :: jax.process_count()] if count > 1 else range(1)
        with across_hosts() if count == 1 else contextlib.nullcontext():
            trials = {
                number: _run_trial(number, experiment, samples, rows, folder, progress)
                for number in progress(mine, "Trials")
            }
        every = gather(trials)
    if folder and folder.exists():
        shutil.rmtree(folder)
    return {"configuration": configuration, "stages": mean_stages(every), "trials": every}
