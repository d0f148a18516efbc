"""Labelling inside a notebook. Needs the `notebook` extra."""

import html
import uuid
from pathlib import Path
from typing import Any

from tma_jax.data import read_samples
from tma_jax.data.images import strip
from tma_jax.errors import InputError, require_choice
from tma_jax.labelling import questions
from tma_jax.labelling.ids_output import write_all
from tma_jax.labelling.options import add_data
from tma_jax.labelling.session import VOTES, Session
from tma_jax.learners.matcher import Matcher
from tma_jax.progress import progress_bar
from tma_jax.storage import load_model
from tma_jax.storage.database import sole_writer
from tma_jax.storage.workspace import Workspace


class NotebookLabeller:
    """Shows two tracks at a time, and keeps the answers in a workspace that `tma label` opens.

    Args:
        workspace: the folder for answers, ids and models. It is made if need be.
        data: tracks or images to add.
        options: those of `tma label`, such as `features`.

    Attributes:
        widget: the thing to display.
    """

    def __init__(self, workspace: str | Path, data: str | Path, **options: Any):
        import ipywidgets

        store = Workspace(workspace, create=True)
        with sole_writer(store.folder):
            add_data(
                store,
                read_samples(data, keep_junk=True, expect_tracks=True),
                options,
                progress=progress_bar,
            )
            self._session = Session(store, progress_bar)
        fitting = {"height": "320px", "max_width": "48%", "object_fit": "contain", "margin": "1%"}
        self._pictures = [ipywidgets.Image(format="jpeg", layout=fitting) for _ in range(2)]
        self._status = ipywidgets.HTML()
        buttons = [ipywidgets.Button(description=word) for word in (*VOTES, "undo")]
        for button in buttons:
            button.on_click(lambda pressed: self.answer(pressed.description))
        rows = [ipywidgets.HBox(self._pictures), ipywidgets.HBox(buttons), self._status]
        self.widget = ipywidgets.VBox(rows)
        self._show()

    @property
    def pair(self) -> tuple[str, str] | None:
        """The names of the two images on show; None when nothing is worth asking."""
        return (self._pair[0].name, self._pair[1].name) if self._pair else None

    def answer(self, word: str) -> None:
        """What the buttons do: same, different, unsure or undo."""
        require_choice("answer", word, (*VOTES, "undo"))
        session = self._session
        with sole_writer(session.workspace.folder):
            if word == "undo":
                undone = questions.undo(session)
                self._show((undone.probe, undone.candidates[0]) if undone else None)
            elif self._pair:
                asked = questions.Question(self._pair[0], [self._pair[1]])
                questions.answer(session, uuid.uuid4().hex, asked, VOTES[word])
                if session.update_due():
                    session.steer()
                self._show()

    def identify(self, out: str | Path) -> None:
        """Writes a lasting id for each track to the CSV file `out`, as `tma identify` does."""
        session, table = self._session, Path(out)
        if table.suffix.lower() != ".csv":
            raise InputError(f"The ids go to a .csv file, not to {table}.")
        with sole_writer(session.workspace.folder):
            if not session.state.selection.self_link:
                changes = {"self_link": True, "selector": "best_first"}
                add_data(session.workspace, None, changes, progress=progress_bar)
                session.reload(progress_bar)
            found = session.identify(progress_bar)
            write_all(session.workspace, session.images, found, session.hidden, table, progress_bar)
            self._show()

    def fit(self) -> Matcher | None:
        """Stores and returns a model of the answers so far; None before the first match."""
        with sole_writer(self._session.workspace.folder):
            self._session.fit(progress_bar)
        file = self._session.workspace.current_model()
        return load_model(file) if file else None

    def _show(self, pair: Any = None) -> None:
        self._pair = pair or next(iter(questions.best_pairs(self._session, 1)), ())
        for picture, image in zip(self._pictures, self._pair or (None, None), strict=True):
            frames = questions.frames(self._session, image) if image else []
            picture.value = (
                strip(list(map(self._session.workspace.file, frames)), 320) if image else b""
            )
        status = self._session.status()
        text = f"{status['answers']} answers, {status['people']} people."
        ending = status["notice"] or status["payoff"]
        if not self._pair:
            ending = f"Nothing more is worth asking. {status['gained']}"
        self._status.value = html.escape(f"{text} {ending}")
