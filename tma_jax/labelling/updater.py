"""Takes in the page's answers from a background thread. Nothing else sets it to work."""

import logging
import threading
import time
from collections.abc import Iterable, Iterator

from tma_jax.progress import Item
from tma_jax.workspace import Workspace

# How long the answers must pause before they are linked, and before the model is fitted.
LINK_AFTER, FIT_AFTER = 2.0, 5.0
_POLL_SECONDS, _STOPPING_SECONDS, _PATIENCE_SECONDS = 0.1, 1.0, 5.0


class _GaveWayError(Exception):
    """Ends work that is no longer wanted."""


class Updater(threading.Thread):
    """It runs inside a `with` block, and may outlast that by one long step of a fit.

    Attributes:
        notice: a problem to show on the page.
    """

    def __init__(self, workspace: Workspace):
        super().__init__(daemon=True)
        self._workspace, self._stopping, self._hurried = workspace, threading.Event(), False
        # The time of the latest answer, and of the latest that each kind of work has seen.
        self._answered = self._considered = self._linked = self._fitted = 0.0
        self.notice = ""

    def __enter__(self) -> None:
        self.start()

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self.join(_STOPPING_SECONDS)

    def note_answer(self) -> None:
        self._answered, self._hurried = time.perf_counter(), False

    @property
    def is_linking(self) -> bool:
        """Whether the page's answers may still change IDs and questions."""
        return self.is_alive() and self._linked != self._answered

    def hurry(self, *, wait: bool = False) -> None:
        """No more answers are coming for now, so those given need not wait for a pause."""
        self._hurried, deadline = True, time.perf_counter() + _PATIENCE_SECONDS
        while wait and self.is_linking and time.perf_counter() < deadline:
            time.sleep(_POLL_SECONDS)

    def _while_wanted(self, items: Iterable[Item], description: str) -> Iterator[Item]:
        """A fit gives way to a new answer, which outdates it. Linking commits on top of one."""
        for item in items:
            is_fitting = self._linked == self._considered
            has_new_answer = self._answered != self._considered
            if self._stopping.is_set() or (is_fitting and has_new_answer):
                raise _GaveWayError
            yield item

    def _step(self) -> None:
        workspace, answered = self._workspace, self._answered
        is_new = answered != self._considered
        self._considered = answered
        pause = time.perf_counter() - answered
        if self._linked != answered:
            if self._hurried or pause > LINK_AFTER or (is_new and workspace.questions.update_due()):
                workspace.link(self._while_wanted)
                workspace.questions.steer(self._while_wanted)
                self._linked = answered
        elif self._fitted != answered and pause > FIT_AFTER:
            workspace.model(self._while_wanted)
            self._fitted, self.notice = answered, ""

    def run(self) -> None:
        while not self._stopping.wait(_POLL_SECONDS):
            try:
                self._step()
            except _GaveWayError:
                continue
            except Exception as error:  # Labelling goes on, and the next answer brings a retry.
                self._linked = self._fitted = self._considered
                logging.getLogger(__name__).warning("The model was not updated: %s", error)
                self.notice = f"Your answers are saved, but the model was not updated: {error}"
