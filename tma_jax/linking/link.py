"""From tracklets, constraints and the assignment so far to a new assignment, as a pure function."""

from typing import NamedTuple

import numpy as np

from tma_jax.features.tuned import link_confidence
from tma_jax.identity import People
from tma_jax.identity.ids import LEAST_LINK, MIN_PROBABILITY
from tma_jax.linking.assignment import Assignment, inside, merge_order, surest_first
from tma_jax.linking.gallery import Site
from tma_jax.linking.model import shipped_weights
from tma_jax.linking.rounds import Links, rounds, stated_probabilities
from tma_jax.linking.tracklets import Pairs
from tma_jax.progress import Progress, silent

# New tracks are linked from scratch, so that the order of deliveries matters little.
_ROUNDS, _ROUNDS_AFTER_ANSWERS = 5, 2
# A merge that IDs rest on is undone once its probability is this far under `min_probability`.
_REPAIR_MARGIN = 0.2
# From this many crops on, all tracks are linked anew only if the pool grows by this factor.
LARGE_POOL, _GROWTH = 4096, 1.25
NOT_WEIGHED = -1


class Constraints(NamedTuple):
    """What linking must respect. Each array is (tracklets,)."""

    people: People  # the answers, names and cannot-links, between tracklets
    pinned: np.ndarray  # its ID stays whole
    # The first stage's verdict. NOT_WEIGHED stands for none.
    local_people: np.ndarray  # shared by the tracklets that show one person in one recording
    local_probabilities: np.ndarray  # that it belongs to its local person
    windows: np.ndarray  # two local people in one window were weighed, and kept apart


class Request(NamedTuple):
    """How to link, and what has happened since the last time."""

    unseen: np.ndarray  # (tracklets,) the mask of those that the last linking did not see
    min_probability: float = MIN_PROBABILITY
    descriptor: str | None = None
    new_features: bool = False
    new_evidence: bool = False  # such as answers
    new_threshold: bool = False


def _tracklets_to_link(site: Site, request: Request) -> np.ndarray:
    """A mask: all of them, or in a large pool only the newcomers."""
    crops = site.tracklets.crops
    before, now = crops[~request.unseen].sum(), crops.sum()
    changed = request.new_features or request.new_evidence or request.new_threshold
    if changed or before < LARGE_POOL or now >= _GROWTH * before:
        return np.ones(len(crops), bool)
    return request.unseen


def _places(labels: np.ndarray, described: np.ndarray) -> np.ndarray:
    """For each tracklet, the place in `described` of one with its label, or -1."""
    place = np.full(len(labels), -1)
    place[labels[described]] = np.arange(len(described))
    return place[labels]


def constrained(site: Site, fixed: People, described: np.ndarray) -> Site:
    """The `described` tracklets alone, with the cannot-links between the `fixed` groups."""
    tracklets = site.tracklets.take(described)
    tracklets = tracklets._replace(
        cameras=np.unique(tracklets.cameras, return_inverse=True)[1],
        deliveries=np.unique(tracklets.deliveries, return_inverse=True)[1],
    )
    apart, traits = fixed.conflicts()
    return site._replace(
        tracklets=tracklets,
        apart=Pairs(apart, np.ones(len(apart))).among(_places(fixed.person, described)),
        continuity=site.continuity.among(_places(np.arange(len(fixed)), described)),
        traits=traits[described],
    )


def _tempered(chances: np.ndarray, numbers: np.ndarray, descriptor: str | None) -> np.ndarray:
    """A tuned network has learned its training links by heart, the wrong ones too."""
    confidence, trained_up_to = link_confidence(descriptor)
    learned = (numbers <= trained_up_to) & (chances > 0.5)
    return np.where(learned, 0.5 + (chances - 0.5) * (2 * confidence - 1), chances)


def link(
    site: Site,
    constraints: Constraints,
    assignment: Assignment,
    request: Request,
    progress: Progress = silent,
) -> Assignment:
    """Decides who is who.

    A tracklet without crops keeps its place. Each group that the model forms is spanned by links.

    Returns:
        The assignment with new links and probabilities. In place of an ID, each tracklet has the
        lowest tracklet of its group, so that `assignment.with_ids` can hand the IDs out later.
    """
    people, links, least = constraints.people, assignment.links, request.min_probability
    if not len(described := np.flatnonzero(site.tracklets.crops)):
        return assignment._replace(ids=people.joined(merge_order(assignment.ids, links)).person)
    new = _tracklets_to_link(site, request)
    earlier = people.joined(merge_order(assignment.ids, links)).person
    stays = constraints.pinned | ~new | (site.tracklets.crops == 0)
    whole = np.where(np.isin(earlier, earlier[stays]), earlier, -1)
    kept = links.take(inside(links, whole) | ~new[links.pairs].any(axis=1))
    fixed_pairs = merge_order(whole, links)
    fixed = people.joined(fixed_pairs)

    pool = constrained(site, fixed, described)
    _, leaders, group = np.unique(fixed.person[described], return_index=True, return_inverse=True)
    if request.unseen.any() or request.new_features:
        # No pseudo-label speaks of a newcomer, so for them one round is enough.
        start, count = Pairs(), _ROUNDS if new.all() else 1
    else:
        loose = people.joined(merge_order(earlier, links), surest_first(links, LEAST_LINK)).person
        start = links.take(inside(links, loose)).among(_places(np.arange(len(new)), described))
        count = _ROUNDS_AFTER_ANSWERS
    weights = shipped_weights()
    results = rounds(weights, pool, leaders[group], new[described], Links(start))
    for _ in progress(range(count), "Linking"):
        gallery, result = next(results)

    places, chances = result.made.plus(result.missed)
    pairs = described[places]
    latest = assignment.numbers[pairs.max(axis=1)]
    found = Pairs(pairs, _tempered(chances, latest, request.descriptor))
    margin = 0.0 if request.new_threshold else _REPAIR_MARGIN
    upheld = surest_first(found.take(inside(found, earlier)), max(least - margin, LEAST_LINK))
    groups = people.joined(fixed_pairs, upheld, surest_first(found, least)).person

    labels = np.unique(groups[described], return_inverse=True)[1]
    wanted = np.flatnonzero(np.isin(labels, labels[new[described]]))
    stated = stated_probabilities(weights, gallery, labels, wanted)
    probabilities = assignment.probabilities.copy()
    numbers = assignment.numbers[described[wanted]]
    probabilities[described[wanted]] = _tempered(stated, numbers, request.descriptor)
    return assignment._replace(ids=groups, probabilities=probabilities, links=kept.plus(found))
