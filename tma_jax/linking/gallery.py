"""A site's tracklets under its metric, and the one function that scores groups of them."""

import functools
from typing import NamedTuple

import numpy as np

from tma_jax.data.pairs import group_sums
from tma_jax.linking.cues import candidates_with_cues
from tma_jax.linking.groups import Embedded, Groups, SiteLevels, still_cameras
from tma_jax.linking.metric import FOLDS, Scatter, SiteMetric, fit_metric
from tma_jax.linking.model import Weights, log_odds
from tma_jax.linking.tracklets import Pairs, Tracklets
from tma_jax.linking.transit import Transit, fit_transit, transit_log_ratios


class Site(NamedTuple):
    """All that is known before any link."""

    tracklets: Tracklets
    crop_scatter: Scatter  # of the crops around their tracklets' means
    apart: Pairs  # the cannot-links
    traits: np.ndarray  # (tracklets, traits): what a person cannot have twice, such as a name
    pretrained: bool  # whether the vectors come from a projection that was fitted on people
    # (entries, 2): a tracklet, and a window in which the first stage kept its group from all others
    windows: np.ndarray = np.zeros((0, 2), int)


class Gallery(NamedTuple):
    site: Site
    metric: SiteMetric
    transit: Transit | None
    embedded: Embedded
    levels: SiteLevels

    def pooled(self, groups: np.ndarray) -> Groups:
        tracklets = self.site.tracklets
        return Groups.of(tracklets, self.embedded, groups, still_cameras(tracklets))

    def of_others(self, site: Site, folds: np.ndarray) -> "Gallery":
        """Other tracklets under the same metric."""
        return self._replace(site=site, embedded=self.metric.embed(site.tracklets, folds))


def fit_gallery(site: Site, groups: np.ndarray, loose: np.ndarray, folds: np.ndarray) -> Gallery:
    """A model pulls together the links that it learned from, right or wrong (confirmation bias).
    So each fold has a metric and transit times that are fitted on the other folds' `groups`.

    Wrong links only raise the floor of the transit times, so those can use the `loose` groups.
    """
    metric = fit_metric(site.tracklets, site.crop_scatter, groups, folds, site.pretrained)
    transit = fit_transit(site.tracklets, loose, folds, FOLDS)
    embedded = metric.embed(site.tracklets, folds)
    worth = transit.worth if transit else 0.0
    levels = SiteLevels.of(site.tracklets, embedded, groups, site.pretrained, worth)
    return Gallery(site, metric, transit, embedded, levels)


class Comparison(NamedTuple):
    """For each query, its candidates."""

    groups: np.ndarray  # (queries, candidates)
    cues: np.ndarray  # (queries, candidates, cues)
    by_looks: np.ndarray  # (queries, candidates): `log_odds`, if no cannot-link held
    apart: np.ndarray  # (queries, candidates): the cannot-links

    @property
    def log_odds(self) -> np.ndarray:
        """Of each candidate against someone new; −inf where it is ruled out."""
        return np.where(self.apart, -np.inf, self.by_looks)


def score(
    weights: Weights,
    gallery: Gallery,
    groups: np.ndarray,
    queries: np.ndarray,
    known: np.ndarray,
    pooled: Groups | None = None,
) -> Comparison:
    """Compares some groups of tracklets with the known ones. Every question comes down to this.

    Args:
        weights: of the model.
        gallery: with the queries' tracklets too.
        groups: (tracklets,) each one's, numbered from 0.
        queries: the numbers of some groups.
        known: (groups,) a mask of those that can be candidates.
        pooled: the groups, if the caller keeps them from one question to the next.
    """
    site, folds = gallery.site, gallery.embedded.folds
    pooled = gallery.pooled(groups) if pooled is None else pooled
    ratios = functools.partial(transit_log_ratios, gallery.transit, site.tracklets, folds, groups)
    others, cues = candidates_with_cues(pooled, gallery.levels, queries, known, ratios)
    own = np.broadcast_to(queries[:, None], others.shape)
    traits = group_sums(site.traits.astype(np.float32), groups) > 0
    impossible = (own == others) | (traits[own] & traits[others]).any(axis=-1)
    odds = np.where(impossible, -np.inf, log_odds(weights, cues))
    return Comparison(others, cues, odds, site.apart.between(groups, own, others) > 0)
