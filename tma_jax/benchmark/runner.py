"""Runs the trials of a benchmark, stage by stage, and resumes an interrupted one."""

import contextlib
import dataclasses
import hashlib
import json
import shutil
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tma_jax.adaptation.adapter import Adapter, loop_of
from tma_jax.adaptation.loop import StreamSettings, update_together
from tma_jax.adaptation.oracle import Oracle, answer_batch
from tma_jax.benchmark import protocol as protocols
from tma_jax.benchmark.results import Stage, gather, mean_stages, stage_figures
from tma_jax.benchmark.scoring import gallery_scores, pooled_queries, rank_samples
from tma_jax.data.samples import Samples
from tma_jax.errors import InputError
from tma_jax.features.cache import Rows, fingerprint, sample_features
from tma_jax.files import atomic_write
from tma_jax.learners.methods import LearnerSettings
from tma_jax.numerics.compiled import blocks
from tma_jax.numerics.sharding import across_hosts, side_by_side
from tma_jax.progress import Progress, silent
from tma_jax.selection import SelectorSettings
from tma_jax.storage.adapters import load_adapter, save_adapter


@dataclasses.dataclass(frozen=True)
class Experiment:
    """Everything that decides a benchmark's result, bar the data."""

    features: str = "lomo"
    learner: LearnerSettings = dataclasses.field(default_factory=LearnerSettings)
    selection: SelectorSettings | None = None  # None: everything is labelled at once
    stream: StreamSettings = dataclasses.field(
        default_factory=lambda: StreamSettings(within_batch=True)
    )
    protocol: protocols.Protocol = dataclasses.field(default_factory=protocols.Protocol)

    def __post_init__(self) -> None:
        if self.protocol.cold_start and not self.selection:
            raise InputError("--cold_start needs a --selector to ask for labels.")

    @property
    def batches(self) -> int:
        return self.protocol.batches if self.selection else 1


class _Trial:
    def __init__(
        self,
        number: int,
        experiment: Experiment,
        samples: Samples,
        rows: Rows,
        folder: Path | None,
        progress: Progress,
    ):
        self.experiment, self.samples, self.rows = experiment, samples, rows
        self.plan = protocols.plan_trial(samples, experiment.protocol, number, experiment.batches)
        self.training = samples.take(np.concatenate(self.plan.batches))
        self.seed = int(np.random.default_rng([experiment.protocol.seed, number]).integers(1 << 30))
        self.record = folder / f"trial-{number}.json" if folder else None
        self.stages: list[Stage] = []
        if self.record and self.record.exists():
            self.stages = json.loads(self.record.read_text())
        settings = (experiment.learner, experiment.selection, experiment.stream)
        self.adapter = Adapter(*settings, seed=self.seed, progress=progress)
        if 0 < len(self.stages) < experiment.batches:
            self.adapter = load_adapter(self._state_file(len(self.stages)), progress)

    def _state_file(self, stages: int) -> Path:
        assert self.record is not None
        return self.record.with_suffix(f".stage-{stages}.npz")

    def label_next_batch(self) -> None:
        stage, selection = len(self.stages), self.experiment.selection
        batch = self.plan.batches[stage]
        rows, cameras = self.rows[batch], self.samples.cameras[batch]
        if not selection or not (stage or self.experiment.protocol.cold_start):
            self.adapter.add_batch(rows, cameras, self.samples.identities[batch])
            return
        left = self.experiment.batches - stage
        share = selection.budget and (selection.budget - self.adapter.answers) // left
        self.adapter.add_batch(rows, cameras, budget=share)
        oracle = Oracle(self.training.identities, selection.label_noise, self.seed + stage)
        answer_batch(self.adapter, oracle)

    def finish_stage(self, seconds: float) -> None:
        protocol, (batches, query, gallery) = self.experiment.protocol, self.plan
        queries = self.rows[query]
        if protocol.multi_query:
            queries = pooled_queries(self.samples, self.rows, query)
        matcher = self.adapter.matcher
        scores = gallery_scores(matcher, queries, self.rows[gallery], reranked=protocol.rerank)
        ranking = rank_samples(
            scores, self.samples.take(query), self.samples.take(gallery), protocol.ap_definition
        )
        answers = self.adapter.answers
        if not protocol.cold_start:
            answers += protocols.pair_count(self.samples.cameras[batches[0]])
        self.stages.append(
            stage_figures(ranking, answers, protocols.pair_count(self.training.cameras))
            | {"seconds": seconds, "fit": [head.report for head in matcher.parts[0].heads]}
        )
        if self.record:
            # The record names the state file to use, so it is written second.
            if len(self.stages) < len(batches):
                save_adapter(self.adapter, self._state_file(len(self.stages)))
            with atomic_write(self.record) as stream:
                stream.write(json.dumps(self.stages).encode())
            self._state_file(len(self.stages) - 1).unlink(missing_ok=True)


def _run_together(trials: list[_Trial], stages: int, progress: Progress) -> None:
    for stage in progress(range(stages), "Stages"):
        due = [trial for trial in trials if len(trial.stages) == stage]
        if not due:
            continue
        started = time.perf_counter()
        for trial in due:
            trial.label_next_batch()
        update_together([loop_of(trial.adapter) for trial in due])
        seconds = (time.perf_counter() - started) / len(due)
        for trial in due:
            trial.finish_stage(seconds)


def run_benchmark(
    samples: Samples,
    experiment: Experiment,
    checkpoints: Path | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Returns the configuration, the mean `stages` and every trial's own.

    Under `jax.distributed`, processes share out the trials, or shard the rows of a single one.
    """
    protocol, selection = experiment.protocol, experiment.selection
    protocols.check_usable(samples, protocol, one_to_one=bool(selection and selection.one_to_one))
    queried = np.isin(samples.identities, samples.identities[samples.parts == "query"])
    samples = samples.take((samples.parts != "multi_query") | (queried & protocol.multi_query))
    count = protocol.trials or (1 if protocols.has_partition(samples) else 10)
    protocols.plan_trial(samples, protocol, 0, experiment.batches)
    rows = sample_features(samples, experiment.features, progress)
    configuration = dataclasses.asdict(experiment)
    configuration["protocol"]["trials"] = count
    folder = None
    if checkpoints:
        labels = [x.tolist() for x in (samples.identities, samples.cameras, samples.parts)]
        run = json.dumps([configuration, labels, fingerprint(rows), jax.process_count()])
        key = hashlib.sha256(run.encode()).hexdigest()[:16]
        folder = checkpoints / f"checkpoint-{key}-{jax.process_index()}"
    mine = list(range(count)[jax.process_index() :: jax.process_count()] if count > 1 else [0])
    results = {}
    with across_hosts() if count == 1 else contextlib.nullcontext():
        for group in progress(blocks(len(mine), side_by_side(count)), "Trials"):
            trials = [_Trial(n, experiment, samples, rows, folder, progress) for n in mine[group]]
            _run_together(trials, experiment.batches, progress)
            results.update({n: trial.stages for n, trial in zip(mine[group], trials, strict=True)})
    every = gather(results)
    if folder and folder.exists():
        shutil.rmtree(folder)
    return {"configuration": configuration, "stages": mean_stages(every), "trials": every}
