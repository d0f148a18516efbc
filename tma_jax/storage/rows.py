"""The rows of a workspace's tables."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np

OBJECT, FRAGMENT, PHOTO = "object", "fragment", "photo"


def box_text(box: np.ndarray) -> str:
    return " ".join(f"{x:g}" for x in box) if np.isfinite(box).all() else ""


class Image(NamedTuple):
    id: int
    name: str
    path: str
    digest: str
    camera: str
    identity: str = ""
    delivery: int = 0
    track: str = ""
    tracklet: int = 0
    time: float | None = None
    box: str = ""
    arrived: float = 0.0


class StoredTracklet(NamedTuple):
    """A stretch of one track that shows one person. Its number is that of its first image."""

    id: int = 0
    person: int | None = None  # the N of person_N; None until it has been linked
    probability: float = 1.0
    kind: str = ""
    start: float | None = None  # a time or a frame number
    end: float | None = None
    in_view_until: float = 0.0  # seconds since 1970
    # The first stage's verdict, as in `linking.link.Constraints`.
    local_person: int = -1
    local_probability: float = 1.0
    window: int = -1
    dismissed: bool = False
    # The rest follows from its path and its images, and is not written.
    seconds: tuple[float, float] | None = None  # of its first and last box, in a video or stream
    camera: str = ""
    delivery: int = 0
    track: str = ""
    first_image: str = ""  # its name
    name: str = ""  # the person's, if this tracklet carries it
    images: int = 0
    last_image: int = 0
    first_time: float | None = None  # of its images
    last_time: float | None = None
    arrived: float = 0.0

    @property
    def is_photo(self) -> bool:
        return self.kind == PHOTO


class Answer(NamedTuple):
    token: str
    action: str
    first: int  # an image
    second: int
    vote: int
    firm: bool = False  # from a merge or a split, so that nothing outranks it
    number: int = 0  # given when it is stored


class StoredModel(NamedTuple):
    number: int
    answers: int
    last_image: int
    created: str
    subspace_of: str | None


class StoredOutput(NamedTuple):
    path: str  # relative to the workspace
    recording: int | None  # if it shows only that one
    last_tracklet: int
    digest: str  # of who was who among those; blank if that is unknown


class Tuning(TypedDict):
    before: str  # the descriptor that it replaced
    last_image: int  # it learned from no image with a higher id


class StoredAudit(TypedDict):
    """An `audit.Draw`, whose pairs are of images. Its answers are among the others."""

    tracks: int
    ids: int
    linked_pairs: int
    linked: list[list[int]]
    candidates: list[list[int]]
    probabilities: list[float]
    settled_links: NotRequired[int]  # of `linked`, those that earlier answers had settled
    date: str


@dataclasses.dataclass(frozen=True)
class Bookkeeping:
    """The table `settings`. The names are stored, so they never change."""

    migrating: bool = False
    fragments_unmarked: bool = False
    token: str = ""
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    revision: int = 0  # counts the changes to what a model learns from
    erasures: int = 0
    model: int | None = None
    models_made: int = 0
    fitted_revision: int | None = 0
    fitted_images: int | None = None
    evidence: int = 0  # counts the changes, other than new images, that call for linking again
    linked_evidence: int = 0
    linked_up_to: int = 0  # the last image that the links cover
    linked_answers: int = 0
    linked_min_probability: float | None = None
    linked_at: float = 0.0  # seconds since 1970
    linked_change: int = 0  # the log's entry for that linking
    linked_features: str | None = None
    tunings: dict[str, Tuning] = dataclasses.field(default_factory=dict)
    audit: StoredAudit | None = None
    earlier_audit: StoredAudit | None = None  # the last one that was answered in full
    homes: Sequence[str] = ()  # the folders in which it has lain, since its paths are relative
    visit_gap: float = 1800.0  # in seconds
    last_table: str = ""  # that `identify` wrote
    last_report: str = ""  # a digest of what it shows
    # For each table of IDs, the last change that it shows. "" stands for the latest `identify`.
    reported: dict[str, int] = dataclasses.field(default_factory=dict)

    @property
    def model_is_stale(self) -> bool:
        return self.revision != self.fitted_revision
