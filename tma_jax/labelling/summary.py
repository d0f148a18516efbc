"""How far the labelling has come, in plain words."""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tma_jax.data.pairs import SAME, UNKNOWN
from tma_jax.linking import questions as link_questions
from tma_jax.linking.tracklets import Pairs
from tma_jax.storage.progress import Start, load_start, save_start
from tma_jax.workspace import Workspace
from tma_jax.workspace.holdings import Holdings

_RECENT, _ENOUGH, _STILL_HELPS = 50, 20, 0.1
FEW_ERRORS = 0.03  # The experiment `stopping` measures how much of the gain is in by then.
_GROWTH = 1.1  # With this many times the tracks, the advice to stop is thought over.


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}{'' if number == 1 else 's'}"


def answers_are_linked(held: Holdings) -> bool:
    """Unlike `Workspace.links_are_due`, this ignores the tracks that a camera keeps adding."""
    return held.book.evidence == held.book.linked_evidence


def _askable(held: Holdings) -> Pairs:
    """The links, without those of fragments and objects, which are never asked about."""
    links = held.assignment.links
    return links.take(held.counted[links.pairs].all(axis=1))


def _settled(held: Holdings) -> np.ndarray:
    """A mask of the tracklets whose person needs no further question."""
    if not held.options.self_link:
        return held.identities.status == "confirmed"
    pairs = link_questions.ranked(held.people, held.ids, _askable(held), _STILL_HELPS)
    return ~np.isin(held.ids, held.ids[pairs])


def _why_fewer_are_settled(before: Holdings, now: Holdings) -> str:
    if not before.places.keys() <= now.places.keys():
        return "some were erased"
    if before.book.linked_at != now.book.linked_at:
        return "the model has linked again and has new doubts"
    if not set(before.answers) <= set(now.answers):
        return "an answer was changed or taken back"
    return "a group has changed, and has an open question"


class Summary:
    """Compares who is who with how it was when labelling began on these tracks, in any run."""

    def __init__(self, workspace: Workspace):
        self._workspace, held = workspace, workspace.holdings()
        self._saved = start = load_start(held.store.progress_file)
        self._start = start if start and np.isin(held.numbers, start.images).all() else None
        self._latest: tuple[Holdings, dict[str, Any]] | None = None
        self._stop_advised: Holdings | None = None

    def _start_for(self, held: Holdings) -> Start:
        """Tracks that arrive meanwhile enter with the ID that they have when first seen."""
        start, tokens = self._start, [answer.token for answer in held.answers]
        ids = np.where(np.isin(held.ids, list(held.not_people)), -1 - held.ids, held.ids)
        if not start or tokens == start.answers:  # The IDs may have changed for other reasons.
            start = Start(held.numbers, ids, tokens)
        elif (new := ~np.isin(held.numbers, start.images)).any():
            numbers, ids = np.r_[start.images, held.numbers[new]], np.r_[start.ids, ids[new]]
            start = Start(np.sort(numbers), ids[np.argsort(numbers)], start.answers)
        self._start = start
        return start

    @contextlib.contextmanager
    def answering(self) -> Iterator[None]:
        """Goes around a change to the answers. Until the first, nothing is written."""
        start = self._start_for(held := self._workspace.holdings())
        yield
        if start is not self._saved:
            with contextlib.suppress(OSError):  # The answer is stored; only the tally may be lost.
                save_start(held.store.progress_file, start)
                self._saved = start

    def _advice(self, held: Holdings, corrected: np.ndarray) -> str:
        """Linking renews the doubts. So the advice to stop waits for it, and then stands."""
        errors = None
        if held.options.self_link:
            errors = link_questions.expected_errors(
                held.people, held.ids, _askable(held), held.options.give_up
            )
            enough = errors < FEW_ERRORS and answers_are_linked(held)
            reason = f"the model expects {100 * errors:.1f} errors per 100 linked pairs of tracks"
        elif len(corrected) >= _ENOUGH:
            enough = (recent := corrected[-_RECENT:]).mean() < _STILL_HELPS
            reason = f"{recent.sum()} of your last {len(recent)} changed who is who"
        else:
            questions = _count(_ENOUGH - len(corrected), "more question")
            return f"Answer {questions} to see whether labelling is still helping."
        then = self._stop_advised
        grown = then and len(held.tracklets) > _GROWTH * len(then.tracklets)
        if not then or grown or len(held.answers) < len(then.answers):
            self._stop_advised = then = held if enough else None
        if not then and errors is not None and errors < FEW_ERRORS:
            return f"Nearly done: {reason}, and has yet to take in the latest answers."
        return f"{'You could stop' if then else 'More answers still help'}: {reason}."

    def _gains(self, held: Holdings) -> dict[str, Any]:
        start, counted = self._start_for(held), ~np.isin(held.ids, list(held.not_people))
        ids, earlier = start.ids[start.images.searchsorted(held.numbers)], set(start.answers)
        recent = held.answer_log([x for x in held.answers if x.token not in earlier])
        judged = recent.take(recent.vote != UNKNOWN)
        together, same = ids[judged.first] == ids[judged.second], judged.vote == SAME
        before, after = len(np.unique(ids[ids >= 0])), len(np.unique(held.ids[counted]))
        tracks, yours = np.flatnonzero(counted), _count(recent.size, "answer")
        if recent.size < len(held.answers):
            yours = f"latest {yours}, of {len(held.answers)} in all,"
        return {
            "people": after,
            "tracks": len(tracks),
            "settled": int(_settled(held)[tracks].sum()) if len(tracks) else 0,
            "payoff": self._advice(held, together != same) if len(tracks) else "",
            "gained": (
                f"Your {yours} added {_count(np.sum(same & ~together), 'missing link')}, "
                f"removed {_count(np.sum(~same & together), 'wrong link')} and confirmed "
                f"{np.sum(same & together)}. There were {before} people; now there are {after}."
            ),
        }

    def status(self, *, quick: bool = False) -> dict[str, Any]:
        """With `quick`, the counts of people may lag behind the latest answers."""
        held = self._workspace.holdings()
        before, gains = self._latest or (None, {})
        if not before or not (quick or before is held):
            earlier, gains = gains, self._gains(held) | {"setback": ""}
            if before and gains["settled"] < earlier["settled"]:
                cause = _why_fewer_are_settled(before, held)
                gains["setback"] = f"Fewer tracks are settled, because {cause}."
            elif before and (gains["settled"], held.answers) == (
                earlier["settled"],
                before.answers,
            ):
                gains["setback"] = earlier["setback"]
            self._latest = held, gains
        notice, matched = gains["setback"], len(held.people.matched())
        if held.answers and not matched and not held.options.self_link:
            notice = "There is no model until two images are confirmed as the same person."
        counts = {"answers": len(held.answers), "people_matched": matched, "model": held.book.model}
        return gains | counts | {"notice": notice, "self_link": held.options.self_link}


def next_command(workspace: Path) -> str:
    return f"tma identify --workspace {shlex.quote(str(workspace))} --out ids.csv"
