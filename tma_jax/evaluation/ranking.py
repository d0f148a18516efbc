"""CMC and mean average precision, with the camera rule. Ties earn nothing."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tma_jax.data.arrays import as_array
from tma_jax.data.samples import codes, identity_column, text_column
from tma_jax.errors import InputError, require_choice
from tma_jax.evaluation.scores import Scores, VectorScores, row_blocks
from tma_jax.numerics.compiled import opaque

AP_DEFINITIONS = ("step", "trapezoid")
CMC_RANKS = 50


class Ranking(NamedTuple):
    """Figures are in percent."""

    cmc: np.ndarray  # at ranks 1 to CMC_RANKS
    map: float
    ap_definition: str
    queries: int
    queries_skipped: int

    def summary(self) -> dict[str, float | int | str]:
        ranks = {f"rank{rank}": float(self.cmc[rank - 1]) for rank in (1, 5, 10, 20, 50)}
        return ranks | {key: value for key, value in self._asdict().items() if key != "cmc"}


class QueryRanks(NamedTuple):
    """How each query fared. Both values are 0 for a query that has no match to find."""

    ranks: np.ndarray  # the place of its best match, from 1
    average_precisions: np.ndarray
    ap_definition: str

    def ranking(self) -> Ranking:
        counted = self.ranks > 0
        cmc = 100 * np.mean(self.ranks[counted, None] <= np.arange(1, CMC_RANKS + 1), axis=0)
        mean_ap = 100 * float(self.average_precisions[counted].mean())
        return Ranking(cmc, mean_ap, self.ap_definition, int(counted.sum()), int((~counted).sum()))


def match_ranks(
    scores: jax.Array, same: jax.Array, counted: jax.Array | bool = True
) -> tuple[jax.Array, jax.Array]:
    """What `evaluate_ranking` averages, as a pure function for `jax.jit` and `jax.vmap`.

    Args:
        scores: (queries, gallery). A wrong candidate ranks ahead of a match if the two tie, or if
            either score is NaN.
        same: (queries, gallery) whether the two show one person.
        counted: (queries, gallery) False leaves a pair out, as the same-camera rule does.

    Returns:
        For each query, the place of its best match, from 1, and its average precision by the step
        definition. Both are 0 for a query without a match.

    >>> ranks, precisions = match_ranks(jnp.array([[3.0, 2.0], [3.0, 2.0]]), jnp.eye(2, dtype=bool))
    >>> ranks.tolist(), precisions.tolist()
    ([1, 2], [1.0, 0.5])
    """
    scores, same, counted = jnp.broadcast_arrays(opaque(scores), jnp.asarray(same, bool), counted)
    scores = jnp.where(jnp.isnan(scores), jnp.where(same, -jnp.inf, jnp.inf), scores)
    _, same, counted = jax.lax.sort((-scores, same, counted), num_keys=2)
    hits, places = same & counted, jnp.cumsum(counted, axis=-1)
    found = jnp.cumsum(hits, axis=-1)
    ranks = jnp.sum(places, axis=-1, where=hits & (found == 1))
    precisions = jnp.sum(found / jnp.maximum(places, 1), axis=-1, where=hits)
    return ranks, precisions / jnp.maximum(hits.sum(axis=-1), 1)


def _joint_codes(query: np.ndarray, gallery: np.ndarray) -> list[np.ndarray]:
    return np.split(codes(np.concatenate([query, gallery])), [len(query)])


def _average_precision(ranks: np.ndarray, definition: str) -> float:
    """`ranks` are the places of the true matches, from 1, in rising order."""
    found = np.arange(1, len(ranks) + 1)
    precision = found / ranks
    if definition == "trapezoid":
        precision = (precision + np.where(ranks > 1, (found - 1) / np.maximum(ranks - 1, 1), 1)) / 2
    return float(precision.mean())


def evaluate_ranking(
    scores: Scores,
    query_identities: np.ndarray,
    gallery_identities: np.ndarray,
    query_cameras: np.ndarray | None = None,
    gallery_cameras: np.ndarray | None = None,
    *,
    ap_definition: str = "step",
    itself: np.ndarray | None = None,
) -> Ranking:
    """Ranks the gallery for each query; higher scores come first.

    Gallery samples of the query's person from the query's camera are ignored. A query with no
    match left is skipped and counted. A wrong candidate that ties with a match ranks ahead of it.
    "" is an unknown identity or camera, and so is the identity -1.
    `itself` gives each query's own place in the gallery,
    or -1, so that it is not its own match.

    "step" averages the precision at each match; "trapezoid" is Market-1501's own definition.
    """
    labels = (query_identities, gallery_identities, query_cameras, gallery_cameras)
    if any(isinstance(part, jax.core.Tracer) for part in (scores, *labels, itself)):
        raise InputError(
            "evaluate_ranking checks its input on the host. Under jit or vmap, use "
            "tma_jax.evaluation.match_ranks, which is pure."
        )
    if not isinstance(scores, VectorScores):
        scores = as_array(scores, "The scores")
    return rank_queries(scores, *labels, ap_definition, itself).ranking()


def rank_queries(
    scores: Scores,
    query_identities: np.ndarray,
    gallery_identities: np.ndarray,
    query_cameras: np.ndarray | None,
    gallery_cameras: np.ndarray | None,
    ap_definition: str = "step",
    itself: np.ndarray | None = None,
) -> QueryRanks:
    """What `evaluate_ranking` averages."""
    require_choice("ap_definition", ap_definition, AP_DEFINITIONS)
    queries, candidates = scores.shape
    people, known = _joint_codes(
        identity_column(query_identities, queries), identity_column(gallery_identities, candidates)
    )
    seen_by, cameras = _joint_codes(
        text_column(query_cameras, queries, "camera"),
        text_column(gallery_cameras, candidates, "camera"),
    )
    first_ranks, precisions = np.zeros(queries, int), np.zeros(queries)
    for rows, block in row_blocks(scores):
        if not np.isfinite(block).all():
            raise InputError("The scores contain NaN or infinity.")
        for query, row in enumerate(block, rows.start):
            own = np.flatnonzero(known == people[query]) if people[query] >= 0 else known[:0]
            counted = (cameras[own] != seen_by[query]) | (seen_by[query] < 0)
            if itself is not None:
                counted &= own != itself[query]
            matches = np.sort(row[own[counted]])[::-1]
            if not len(matches):
                continue
            ahead = row >= matches[-1]
            ahead[own] = False
            wrong = np.sort(row[ahead])
            ranks = len(wrong) - np.searchsorted(wrong, matches) + np.arange(1, len(matches) + 1)
            first_ranks[query] = ranks[0]
            precisions[query] = _average_precision(ranks, ap_definition)
    if not first_ranks.any():
        if np.isin(people[people >= 0], known).any() and (seen_by >= 0).any():
            raise InputError(
                "Every match comes from the query's own camera, so the same-camera rule removes "
                "them all. Add a second camera, or leave the cameras out."
            )
        raise InputError("No query's identity is in the gallery, so there is nothing to evaluate.")
    return QueryRanks(first_ranks, precisions, ap_definition)
