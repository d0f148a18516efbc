"""A matcher's scores and ranking on sets of samples."""

import os

import numpy as np

from tma_jax.data.samples import Samples
from tma_jax.evaluation.ranking import QueryRanks, rank_queries
from tma_jax.evaluation.reranking import rerank
from tma_jax.evaluation.scores import Scores, VectorScores
from tma_jax.features.cache import Rows
from tma_jax.learners.matcher import Matcher
from tma_jax.numerics.proximal import unit_length
from tma_jax.numerics.sharding import device_mesh


def gallery_scores(matcher: Matcher, queries: Rows, gallery: Rows, *, reranked: bool) -> Scores:
    from_queries, from_gallery = matcher.vectors(queries), matcher.vectors(gallery)
    if not reranked:
        return VectorScores(from_queries[0], from_gallery[1], device_mesh())
    left, right = (np.vstack(side) for side in zip(from_queries, from_gallery, strict=True))
    return rerank(VectorScores(left, right, device_mesh()), len(queries))


def same_samples(query: Samples, gallery: Samples) -> np.ndarray:
    """For each query, the gallery sample that is the very same file or row, or else -1."""
    if query.paths is None or gallery.paths is None:
        whole = np.array_equal(np.asarray(query.features), np.asarray(gallery.features))
        return np.arange(len(query)) if whole else np.full(len(query), -1)
    places = {os.path.realpath(path): index for index, path in enumerate(gallery.paths)}
    return np.array([places.get(os.path.realpath(path), -1) for path in query.paths])


def rank_samples(
    scores: Scores,
    query: Samples,
    gallery: Samples,
    ap_definition: str,
    itself: np.ndarray | None = None,
) -> QueryRanks:
    """`itself` is their `same_samples`, if the caller has them, as those are slow to find."""
    return rank_queries(
        scores,
        query.identities,
        gallery.identities,
        query.cameras,
        gallery.cameras,
        ap_definition=ap_definition,
        itself=same_samples(query, gallery) if itself is None else itself,
    )


def pooled_queries(samples: Samples, rows: Rows, query: np.ndarray) -> np.ndarray:
    """Market-1501's multi query: the mean over a person's extra images from the same camera.

    Its authors scale to unit length before and after. Here that length is the images' own, which
    the model was fitted on.
    """
    extra = np.flatnonzero(samples.parts == "multi_query")
    people, cameras = samples.identities[extra], samples.cameras[extra]

    def pooled(index: int) -> np.ndarray:
        pool = extra[(people == samples.identities[index]) & (cameras == samples.cameras[index])]
        vectors = np.asarray(rows[pool if len(pool) else np.array([index])])
        length = np.linalg.norm(vectors, axis=1).mean()
        return length * unit_length(unit_length(vectors).mean(axis=0))

    return np.stack(list(map(pooled, query)))
