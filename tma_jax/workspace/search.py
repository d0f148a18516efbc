"""Who is in this photo? The workspace's people, with their probabilities and sightings."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from tma_jax.data import Samples
from tma_jax.data.images import open_image
from tma_jax.data.samples import normal_name
from tma_jax.errors import InputError
from tma_jax.features.compact import compact
from tma_jax.features.extractors import describe_crops
from tma_jax.identity.decision import ABSENT, MATCH
from tma_jax.workspace.holdings import Holdings, OpenStore
from tma_jax.workspace.intake.descriptions import describe_all
from tma_jax.workspace.known_people import KnownPeople, Query
from tma_jax.workspace.outputs.tables import Track, track_record

ABSENT_BELOW = 0.05


class Found(NamedTuple):
    """A person whom a photo may show.

    Attributes:
        identity: their persistent ID, `person_N`.
        name: theirs, or "".
        probability: that the photo shows them.
        status: "match" from a probability of 0.7. "absent" under 0.05, or if someone new has 0.75.
            Otherwise "unsure". That of the likeliest person is the result of the search.
        tracks: their sightings, as rows of ids.csv.
    """

    identity: str
    name: str
    probability: float
    status: str
    tracks: list[Track]


class Search:
    """The people as they were at one moment. It stores nothing, and caches no photo's features."""

    def __init__(self, store: OpenStore):
        describe_all(store, store.progress)
        with store.reading() as records:
            self.held, self._gallery = Holdings(store, records), KnownPeople(store, records)
        if not self._gallery.fit():
            raise InputError("A search needs a workspace with some pictures.")

    def _found(self, person: int, chance: float, new: float) -> Found:
        tracks = [track_record(self.held, place) for place in self.held.members[person]]
        absent = new >= ABSENT or chance < ABSENT_BELOW
        status = "match" if chance >= MATCH else "absent" if absent else "unsure"
        return Found(tracks[0].identity, tracks[0].name, chance, status, tracks)

    def people(
        self, photo: Image.Image | None, vector: np.ndarray | None, camera: str, top: int
    ) -> list[Found]:
        """Takes the user's own vector if the workspace holds such, and otherwise the photo."""
        name, width = self._gallery.descriptor
        if width and (vector is None or vector.shape != (width,)):
            raise InputError(
                f"This workspace holds your own vectors of {width} values, so each query needs "
                "one too. Pass it as `features`, or to `tma rank` with --query_embeddings."
            )
        if not width and not photo:
            raise InputError("This workspace describes pictures, and the queries hold none.")
        rows = describe_crops([photo], name) if photo and not width else np.array([vector])
        vectors = compact(rows, self._gallery.descriptor.features)
        ranking = self._gallery.ranking(Query(vectors, normal_name(camera)))
        new = 1 - sum(ranking.values())
        return [self._found(*one, new) for one in list(ranking.items())[:top]]

    def for_sample(self, queries: Samples, n: int, top: int) -> list[Found]:
        photo = None if queries.paths is None else open_image(queries.paths[n])
        vector = None if queries.features is None else queries.features[n]
        return self.people(photo, vector, queries.cameras[n], top)
