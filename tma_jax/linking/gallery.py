"""A site's tracklets under its metric, and the one function that scores groups of them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tma_jax.data.pairs import group_sums
from tma_jax.linking.cues import Groups, LinkLevels, camera_noise, candidates_with_cues
from tma_jax.linking.metric import Metric, Scatter, fit_metric
from tma_jax.linking.model import Evidence, Weights, log_odds
from tma_jax.linking.tracklets import Pairs, Tracklets
from tma_jax.linking.transit import Transit, fit_transit, transit_log_ratios

FOLDS, _LARGEST_GALLERY = 3, 1000


class Site(NamedTuple):
    """All that is known before any link."""

    tracklets: Tracklets
    crop_scatter: Scatter  # of the crops around their tracklets' means
    apart: Pairs  # the cannot-links
    continuity: Pairs  # with the likelihood ratio of each, less 1
    traits: np.ndarray  # (tracklets, traits): what a person cannot have twice, such as a name
    pretrained: bool  # whether the vectors come from a projection that was fitted on people
    # (entries, 2): a tracklet, and a window in which the first stage kept its group from all others
    windows: np.ndarray = np.zeros((0, 2), int)


class Gallery(NamedTuple):
    site: Site
    metric: Metric
    transit: Transit | None
    vectors: np.ndarray  # (FOLDS, tracklets, width): unit vectors under each fold's metric
    levelled: np.ndarray  # (tracklets, width)
    folds: np.ndarray  # each tracklet's; that fold's metric and transit times have not seen it
    camera_noise: float
    links: LinkLevels

    def pooled(self, groups: np.ndarray) -> Groups:
        tracklets = self.site.tracklets._replace(means=self.levelled)
        return Groups.of(tracklets, self.vectors, self.folds, groups, self.camera_noise)

    def of_others(self, site: Site, folds: np.ndarray) -> "Gallery":
        """Other tracklets under the same metric."""
        vectors, levelled = self.metric(site.tracklets), self.metric.levelled(site.tracklets)
        return self._replace(site=site, vectors=vectors, levelled=levelled, folds=folds)


def fit_gallery(site: Site, groups: np.ndarray, loose: np.ndarray, folds: np.ndarray) -> Gallery:
    """A model pulls together the links that it learned from, right or wrong (confirmation bias).
    So each fold has a metric and transit times that are fitted on the other folds' `groups`.

    Wrong links only raise the floor of the transit times, so those can use the `loose` groups.
    """
    metric = fit_metric(site.tracklets, site.crop_scatter, groups, folds, FOLDS, site.pretrained)
    transit = fit_transit(site.tracklets, loose, folds, FOLDS)
    vectors, levelled = metric(site.tracklets), metric.levelled(site.tracklets)
    noise = camera_noise(vectors[0], site.tracklets.cameras)
    links = LinkLevels.of(vectors[folds, np.arange(len(folds))], groups, site.tracklets.cameras)
    return Gallery(site, metric, transit, vectors, levelled, folds, noise, links)


class Scores(NamedTuple):
    """For each query, its candidates."""

    groups: np.ndarray
    log_odds: np.ndarray  # against someone new; −inf where a cannot-link rules it out
    evidence: Evidence


# Sees each tracklet's group, the queries and their scores. Fitting the weights needs that.
Observer = Callable[[np.ndarray, np.ndarray, Scores], None]


def score(
    weights: Weights,
    gallery: Gallery,
    groups: np.ndarray,
    queries: np.ndarray,
    known: np.ndarray,
    pooled: Groups | None = None,
) -> Scores:
    """Compares some groups of tracklets with the known ones. Every question comes down to this.

    Args:
        weights: of the model.
        gallery: with the queries' tracklets too.
        groups: each tracklet's, numbered from 0.
        queries: the numbers of some groups.
        known: a mask of the groups that can be candidates.
        pooled: the groups, if the caller keeps them from one question to the next.
    """
    site, tracklets = gallery.site, gallery.site.tracklets
    pooled = gallery.pooled(groups) if pooled is None else pooled
    others, cues = candidates_with_cues(
        tracklets, pooled, queries, known, site.pretrained, gallery.links
    )
    own = np.broadcast_to(queries[:, None], others.shape)
    traits = group_sums(site.traits.astype(np.float32), groups) > 0
    allowed = (own != others) & ~(traits[own] & traits[others]).any(axis=-1)
    allowed &= site.apart.between(groups, own, others) == 0
    transit = np.zeros(others.shape)
    if gallery.transit:
        pairs = np.c_[own[allowed], others[allowed]]
        transit[allowed] = transit_log_ratios(
            gallery.transit, tracklets, gallery.folds, groups, pairs
        )
    continuity = np.log1p(site.continuity.between(groups, own, others), dtype=np.float32)
    sizes = np.log([min(known.sum(), _LARGEST_GALLERY), min(pooled.sizes[known].mean(), 12)])
    sizes = np.tile(sizes.astype(np.float32), (len(queries), 1))
    evidence = Evidence(cues, transit, continuity, allowed, sizes)
    return Scores(others, log_odds(weights, evidence), evidence)
