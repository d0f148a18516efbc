"""A matcher's scores and ranking on sets of samples."""

import numpy as np

from tma_jax.data.samples import Samples
from tma_jax.evaluation.ranking import Ranking, evaluate_ranking
from tma_jax.evaluation.reranking import rerank
from tma_jax.evaluation.scores import Scores, VectorScores
from tma_jax.features.cache import Rows
from tma_jax.learners.matcher import Matcher
from tma_jax.numerics.sharding import device_mesh


def gallery_scores(matcher: Matcher, queries: Rows, gallery: Rows, *, reranked: bool) -> Scores:
    from_queries, from_gallery = matcher.vectors(queries), matcher.vectors(gallery)
    if not reranked:
        return VectorScores(from_queries[0], from_gallery[1], device_mesh())
    left, right = (np.vstack(side) for side in zip(from_queries, from_gallery, strict=True))
    return rerank(VectorScores(left, right, device_mesh()), len(queries))


def rank_samples(scores: Scores, query: Samples, gallery: Samples, ap_definition: str) -> Ranking:
    content = [s.features if s.paths is None else s.paths for s in (query, gallery)]
    return evaluate_ranking(
        scores,
        query.identities,
        gallery.identities,
        query.cameras,
        gallery.cameras,
        ap_definition=ap_definition,
        same_samples=np.array_equal(*map(np.asarray, content)),
    )


def pooled_queries(samples: Samples, rows: Rows, query: np.ndarray) -> np.ndarray:
    """Market-1501's multi query: the mean over a person's extra images from the same camera."""
    extra = np.flatnonzero(samples.parts == "multi_query")
    people, cameras = samples.identities[extra], samples.cameras[extra]
    pools = (
        extra[(people == samples.identities[i]) & (cameras == samples.cameras[i])] for i in query
    )
    return np.stack(
        [
            np.asarray(rows[pool if len(pool) else np.array([index])]).mean(axis=0)
            for index, pool in zip(query, pools, strict=True)
        ]
    )
