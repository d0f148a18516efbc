"""One person's labelling of a workspace: its durable answers, and the model that follows them."""

import threading
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tma_jax.adaptation import State, asking, learning, linking
from tma_jax.errors import InputError
from tma_jax.identity import Identities, People, Source
from tma_jax.labelling.coordinates import LARGE_WORKSPACE
from tma_jax.labelling.restore import answer_log, restore, store_guesses, with_images
from tma_jax.labelling.standing import current_ids, standing
from tma_jax.progress import Progress, silent
from tma_jax.storage import upkeep
from tma_jax.storage.workspace import Answer, Image, Workspace

VOTES = {"same": 1, "different": -1, "unsure": 0}
WORDS = {vote: word for word, vote in VOTES.items()}
_GROWTH = 1.25


class Session:
    """Safe to share between threads. The slow steps, `steer` and `fit`, work on a snapshot.

    Attributes:
        lock: held to read or change `images`, `answers` and `state` as one.
        learning: held through a slow step. Take it before `lock`.
        linked_only_newcomers: whether the latest delivery left the earlier links as they were.
    """

    def __init__(self, workspace: Workspace, progress: Progress = silent):
        self.workspace, self.notice = workspace, ""
        self.lock, self.learning = threading.RLock(), threading.RLock()
        self.reload(progress)

    def reload(self, progress: Progress = silent) -> None:
        with self.learning, self.lock:
            upkeep.sweep(self.workspace)
            self.images, self.state = restore(self.workspace, progress)
            # A model that was fitted while images were away is stale once they are back.
            fitted_on = self.workspace.setting("fitted_images") or len(self.images)
            have_returned = fitted_on < len(self.state.memory.numbers)
            if have_returned or upkeep.model_is_damaged(self.workspace):
                self.workspace.note(fitted_revision=None)
            self.places = {image.id: place for place, image in enumerate(self.images)}
            self.answers = self.workspace.answers()
            self.linked_only_newcomers = False
            if self.state.selection.self_link and self.state.linked_at is None:
                self._link_delivery(progress)
            self._note_matched(*self.snapshot())
            self._earlier = {answer.token for answer in self.answers}
            self._start = current_ids(self.state.people)
            self._standing: tuple[People, dict[str, Any]] | None = None

    def _link_delivery(self, progress: Progress) -> None:
        """A large workspace is linked anew only after it has grown by a share, so that over many
        deliveries the cost follows the new tracks."""
        (state, revision), workspace = self.snapshot(), self.workspace
        features, size = workspace.setting("wholly_linked", [None, 0])
        last = workspace.setting("linked_up_to", 0)
        since = sum(image.id <= last for image in self.images)
        self.linked_only_newcomers = (
            features == state.descriptor
            and since >= LARGE_WORKSPACE
            and len(self.images) < _GROWTH * min(size, since)
        )
        if self.linked_only_newcomers:
            self._adopt(linking.link_newcomers(state, since), revision)
        else:
            self._adopt(linking.link(state, progress=progress), revision)
            workspace.note(wholly_linked=[state.descriptor, len(self.images)])

    @property
    def hidden(self) -> tuple[int, ...]:
        return self.state.hidden

    def hide(self, image: Image) -> None:
        """No further question shows this picture."""
        with self.lock:
            self.state = self.state.replace(hidden=tuple({*self.hidden, self.places[image.id]}))

    def image(self, image_id: int) -> Image:
        if image_id not in self.places:
            raise InputError(f"This workspace has no image {image_id}.")
        return self.images[self.places[image_id]]

    def snapshot(self) -> tuple[State, int]:
        with self.lock:
            return self.state, self.workspace.setting("revision", 0)

    def _current(self, state: State) -> State:
        """With the answers and names as they are now."""
        log = state.people.log
        log = log.take(~np.isin(log.source, [Source.ANSWER, Source.GIVEN]))
        given = self.state.people.log.by(Source.GIVEN)
        people = state.people.with_log(given.plus(log).plus(answer_log(self.images, self.answers)))
        return state.replace(people=people, experience=self.state.experience, hidden=self.hidden)

    def _note_matched(self, state: State, revision: int) -> None:
        """Spares `tma workspace status` the imports that this count needs."""
        self.workspace.note(matched={"people": len(state.people.matched()), "revision": revision})

    def _adopt(self, state: State, revision: int, ids: Iterable[int] = ()) -> None:
        """Takes over the result of slow work on a snapshot, with the answers given meanwhile."""
        self._note_matched(state, revision)
        if state.selection.self_link:
            store_guesses(self.workspace, self.images, state, revision, ids)
        with self.lock:
            # A correction made meanwhile leaves the count of answers as it was.
            corrected = self.snapshot()[1] != revision and state.answers == self.state.answers
            self.state = self._current(state.replace(linked_at=-1) if corrected else state)

    def add(self, answers: Sequence[Answer]) -> None:
        """Returns once the answers are on disk."""
        with self.lock:
            self.workspace.add_answers(answers)
            self.answers = [*self.answers, *answers]
            self.state = self.state.appended(answer_log(self.images, answers))

    def amend(self, votes: dict[str, int | None]) -> None:
        """Changes answers by their tokens, each in its place. None withdraws one."""
        with self.lock:
            self.workspace.amend_answers(votes)
            self.answers = self.workspace.answers()
            self.state = self._current(self.state).replace(linked_at=-1)

    def reread_names(self) -> None:
        with self.lock:
            self.images = self.workspace.images()
            named = with_images(self.workspace, self.images).people
            before, self.state = self.state, self.state.replace(people=named)
            self.state = self._current(before)

    def identify(self, progress: Progress = silent) -> Identities:
        state, revision = self.snapshot()
        state, found = linking.identify(state, progress=progress)
        self._adopt(state, revision, np.unique(found.identity).tolist())
        return found

    def standing(self) -> dict[str, Any]:
        with self.lock:
            state, start = self.state, self._start
            if self._standing and self._standing[0] is state.people:
                return self._standing[1]
            recent = [answer for answer in self.answers if answer.token not in self._earlier]
            log = answer_log(self.images, recent)
        found = standing(start, state.people, log, self_link=state.selection.self_link)
        self._standing = state.people, found
        return found

    def status(self, *, quick: bool = False) -> dict[str, Any]:
        """With `quick`, the standing may lag behind the latest answers."""
        state, notice = self.state, self.notice
        matched = len(state.people.matched())
        if self.answers and not matched and not state.selection.self_link:
            notice = "There is no model until two images are confirmed as the same person."
        return {
            "images": len(self.images) - len(state.hidden),
            "answers": len(self.answers),
            "people_matched": matched,
            "model": self.workspace.setting("model"),
            "up_to_date": not self.workspace.is_stale(),
            "notice": notice,
        } | (self._standing[1] if quick and self._standing else self.standing())

    def update_due(self) -> bool:
        return learning.update_due(self.state)

    def steer(self) -> None:
        """Lets the answers so far choose the next questions."""
        with self.learning:
            state, revision = self.snapshot()
            self._adopt(asking.with_shortlist(learning.update(state, quick=True)), revision)

    def fit(self, progress: Progress = silent) -> bool:
        """Fits, calibrates and stores the next model. False if the labels cannot train one.

        The fit starts afresh, so that an answer that was taken back leaves no trace in it.
        """
        with self.learning:
            state, revision = self.snapshot()
            unfitted = state.replace(fitted=(None,) * len(state.fitted))
            fitted = learning.update(unfitted, progress=progress)
            self._adopt(fitted.replace(shortlist=state.shortlist), revision)
            if learned := fitted.updates > state.updates:
                matcher = learning.calibrated_matcher(fitted, progress)
                upkeep.add_model(
                    self.workspace, matcher, state.answers, revision, len(state.memory.numbers)
                )
            # Answers about lost images still stand, and so does the model that they gave.
            elif len(state.memory.numbers) == len(self.images):
                self.workspace.drop_current_model(revision)
            return learned
