"""One person's labelling of a workspace: questions, durable answers, and model updates."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tma_jax.adaptation.loop import CALIBRATION_FOLDS
from tma_jax.adaptation.payoff import MIN_PEOPLE, Gain, recent_gain
from tma_jax.errors import InputError
from tma_jax.labelling.restore import answer_rows, restore
from tma_jax.learners.calibration import calibrate
from tma_jax.learners.methods import learn, learn_quickly
from tma_jax.progress import Progress, silent
from tma_jax.storage.workspace import Answer, Image, Workspace

VOTES = {"same": 1, "different": -1, "unsure": 0}
CANDIDATES = 5
_RECENT, _GOOD_YIELD, _GOOD_GAIN = 50, 0.2, 1.0


class Question(NamedTuple):
    probe: Image
    candidates: list[Image]


def payoff_text(gain: Sequence[Any] | None, answers: Sequence[Answer]) -> str:
    if not gain:
        return f"Whether labelling pays is measured once {MIN_PEOPLE} people are matched."
    recent, before, after = Gain(*gain)
    # The first matches found are the easy ones, which any model ranks first.
    finding = np.mean([answer.vote == 1 for answer in answers[-_RECENT:]] or [False]) >= _GOOD_YIELD
    verdict = "Labelling now gains little"
    if after - before >= _GOOD_GAIN or finding:
        verdict = "Labelling still pays" if after - before >= _GOOD_GAIN else "Matches keep coming"
    return (
        f"{verdict}: {recent} recent answers moved rank-1 on held-out people "
        f"from {before:.0f}% to {after:.0f}%."
    )


class Session:
    """Safe to share between threads. The slow steps, `steer` and `fit`, work on a snapshot."""

    def __init__(self, workspace: Workspace, progress: Progress = silent):
        workspace.sweep()
        self.workspace = workspace
        self.images, self._loop = restore(workspace, progress)
        self._places = {image.id: place for place, image in enumerate(self.images)}
        self._answers = workspace.answers()
        self._lock = threading.RLock()
        self.notice = ""

    def image(self, image_id: int) -> Image:
        if image_id not in self._places:
            raise InputError(f"This workspace has no image {image_id}.")
        return self.images[self._places[image_id]]

    def pairs(self, count: int, *, one_probe: bool = False) -> list[tuple[Image, Image]]:
        with self._lock:
            pairs = self._loop.propose(count, one_probe=one_probe)
        return [(self.images[first], self.images[second]) for first, second in pairs]

    def question(self, rest: Question | None = None) -> Question | None:
        """What is still open of `rest`, so that the probe stays put; or else the best question."""
        with self._lock:
            if rest and rest.candidates:
                others = np.array([self._places[image.id] for image in rest.candidates])
                probe = np.full_like(others, self._places[rest.probe.id])
                evidence = self._loop.knowledge.evidence(probe, others)
                if len(left := others[~evidence.closed & (evidence.asked == 0)]):
                    return Question(rest.probe, [self.images[place] for place in left])
            pairs = self.pairs(CANDIDATES, one_probe=True)
        return Question(pairs[0][0], [second for _, second in pairs]) if pairs else None

    def answer(self, action: str, probe: Image, candidates: Sequence[Image], vote: int) -> None:
        """Returns once the answers are on disk. Sending an `action` again changes nothing."""
        if not candidates or len({probe, *candidates}) != len(candidates) + 1:
            raise InputError("An answer needs a probe and other images, each named once.")
        answers = [
            Answer(f"{action}-{n}", action, probe.id, other.id, vote)
            for n, other in enumerate(candidates)
        ]
        with self._lock:
            if earlier := [answer for answer in self._answers if answer.action == action]:
                if earlier != answers:
                    raise InputError("This action was already recorded with other answers.")
                return
            self.workspace.add_answers(answers)
            self._answers += answers
            rows = [(self._places[probe.id], self._places[other.id], vote) for other in candidates]
            self._loop.add_answers(np.array(rows))

    def undo(self, action: str | None = None) -> Question | None:
        """Takes back an action, by default the latest, and returns its question."""
        with self._lock:
            action = action or (self._answers[-1].action if self._answers else "")
            undone = [answer for answer in self._answers if answer.action == action]
            if not undone:
                return None
            self.workspace.remove_action(action)
            self._answers = [answer for answer in self._answers if answer.action != action]
            self._loop.replace_answers(answer_rows(self.images, self._answers))
        pairs = [(self.images[a], self.images[b]) for a, b, _ in answer_rows(self.images, undone)]
        return Question(pairs[0][0], [second for _, second in pairs]) if pairs else None

    def status(self) -> dict[str, Any]:
        with self._lock:
            answers, matched = list(self._answers), len(self._loop.knowledge.matched())
        notice = self.notice
        if answers and not matched:
            notice = "The model stays as it is until two images are confirmed as the same person."
        return {
            "images": len(self.images),
            "answers": len(answers),
            "people_matched": matched,
            "model": self.workspace.setting("model"),
            "up_to_date": not self.workspace.is_stale(),
            "payoff": payoff_text(self.workspace.setting("gain"), answers),
            "notice": notice,
        }

    def update_due(self) -> bool:
        with self._lock:
            return self._loop.update_due()

    def steer(self) -> None:
        """Lets the answers so far choose the next questions."""
        loop = self._loop
        with self._lock:
            knowledge = loop.knowledge.copy()
        learned = learn_quickly(loop.request(knowledge))
        shortlist = loop.shortlist(learned, knowledge)
        with self._lock:
            loop.steer(learned, shortlist, knowledge)

    def fit(self, progress: Progress = silent) -> bool:
        """Fits, calibrates and stores the next model. False if the labels cannot train one."""
        loop = self._loop
        with self._lock:
            knowledge, revision = loop.knowledge.copy(), self.workspace.setting("revision", 0)
        request = loop.request(knowledge)
        if request.training.lacks():
            return False
        (learned,) = learn([request], progress)
        calibration = calibrate(request, CALIBRATION_FOLDS, progress=progress)
        matcher = loop.matcher(learned, calibration)
        gain = recent_gain(loop.memory.coordinates, knowledge)
        self.workspace.add_model(matcher, len(knowledge.answers), revision, gain)
        with self._lock:
            loop.learned = learned
        return True
