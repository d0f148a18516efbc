"""Labelling inside a notebook. Needs the `notebook` extra."""

import html
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tma_jax.data.images import strip
from tma_jax.errors import InputError, StaleError, require_choice
from tma_jax.labelling import questions, summary
from tma_jax.labelling.questions import Question
from tma_jax.progress import progress_bar
from tma_jax.workspace import open_workspace
from tma_jax.workspace.corrections.exchange import VOTES
from tma_jax.workspace.intake.sources import read_delivery
from tma_jax.workspace.outputs.portraits import Portraits

if TYPE_CHECKING:
    from tma_jax.workspace.learning import Matcher

_READING = ("layout", "embeddings", "pattern", "time_format", "use_identities")


class NotebookLabeller:
    """Shows two tracks at a time, and keeps the answers in a workspace that `tma label` opens.

    Args:
        workspace: the folder for answers, ids and models. It is made if need be.
        data: tracks or images to add, as a folder or a manifest, whose identities are used.
        options: those of `tma label`, such as `features`.

    Attributes:
        widget: the thing to display.
    """

    def __init__(self, workspace: str | Path, data: str | Path, **options: Any):
        import ipywidgets

        reading = {name: options.pop(name) for name in _READING if name in options}
        samples = read_delivery(data, **reading)  # A mistake here creates no workspace.
        self._workspace = open_workspace(workspace, progress=progress_bar, **options)
        self._workspace.add_samples(samples, data)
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
        workspace, numbers = self._workspace, [image.id for image in self._pair]
        if word == "undo":
            return self._show(questions.undo(workspace))
        try:
            if numbers:
                action = f"{summary.ASKED}-{uuid.uuid4().hex}"
                questions.answer(workspace, action, numbers[0], {numbers[1]: VOTES[word]})
        except StaleError:
            self._show()
            raise
        if numbers and (workspace.questions.update_due() or not questions.question(workspace)):
            workspace.link()
            workspace.questions.steer()
        return self._show()

    def identify(self, out: str | Path) -> None:
        """Writes a persistent ID for each track to the CSV file `out`, as `tma identify` does."""
        if Path(out).suffix.lower() != ".csv":
            raise InputError(f"The IDs go to a .csv file, not to {out}.")
        self._workspace.identify(out)
        self._show()

    def fit(self) -> "Matcher | None":
        """Stores and returns a model of the answers so far; None before the first match."""
        return self._workspace.model()

    def _show(self, question: Question | None = None) -> None:
        question = question or questions.question(self._workspace)
        self._pair = [question.probe, question.candidates[0]] if question else []
        held = self._workspace.holdings()
        status, portraits = summary.status(held), Portraits(held)
        for picture in self._pictures:
            picture.value = b""
        for image, picture in zip(self._pair, self._pictures, strict=False):
            if frames := portraits.frames(held.place(image.id), questions.FRAMES):
                picture.value = strip(list(map(held.store.file, frames)), 320)
        advice = "You could stop." if status["could_stop"] else ""
        ending = f"{status['payoff']} {advice} {status['notice']}"
        if not question:
            finished = f"Nothing more is worth asking. {status['gained']}"
            ending = questions.missing(self._workspace) or finished
        text = f"{status['answers']} answers, {status['people']} people. {ending}"
        self._status.value = html.escape(text)
