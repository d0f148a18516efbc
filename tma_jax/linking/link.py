"""From tracklets, constraints and the assignment so far to a new assignment, as a pure function."""

from typing import NamedTuple

import numpy as np

from tma_jax.features.tuned import link_confidence
from tma_jax.identity import People
from tma_jax.identity.ids import LEAST_LINK, MIN_PROBABILITY
from tma_jax.identity.merging import connected
from tma_jax.linking.assignment import Assignment, inside, merge_order, surest_first
from tma_jax.linking.gallery import Site
from tma_jax.linking.model import shipped_weights
from tma_jax.linking.rounds import Links, rounds, stated_probabilities
from tma_jax.linking.scope import worth_comparing
from tma_jax.linking.tracklets import Pairs
from tma_jax.progress import Progress, silent

# Fewer rounds do where earlier links have already taught the metric.
_ROUNDS, _ROUNDS_WITH_LINKS = 5, 2
# A merge that IDs rest on is undone once its probability is this far under `min_probability`.
_REPAIR_MARGIN = 0.2
# A site is young while it has fewer tracklets than this, or than the delivery.
YOUNG = 1500
# Linking is quadratic, so a larger delivery goes in parts of at most this many tracklets.
_LARGEST_PART = 8000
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


def _reopened(people: People, earlier: np.ndarray, links: Pairs, request: Request) -> np.ndarray:
    """The mask of the tracklets to link: the newcomers, and the IDs that answers put in doubt.

    A young site is linked from scratch, since each delivery still teaches it much.
    """
    unseen = request.unseen
    young = np.sum(~unseen) < max(YOUNG, np.sum(unseen))
    if young or request.new_features or request.new_threshold:
        return np.ones(len(unseen), bool)
    if not request.new_evidence:
        return unseen
    # An ID that nothing holds together any more rested on an answer that was withdrawn.
    holding = surest_first(links.take(inside(links, earlier)), LEAST_LINK)
    everyone = np.c_[np.arange(len(unseen)), people.person]
    loose = connected(len(unseen), *np.vstack([holding, everyone]).T) != earlier
    answered = np.r_[people.answers.first, people.answers.second]
    return unseen | np.isin(earlier, np.r_[earlier[loose], earlier[answered]])


def _local_links(site: Site, constraints: Constraints, new: np.ndarray) -> Pairs:
    """From the surest tracklet of each local person that has a `new` one, to their others."""
    weighed = np.flatnonzero(constraints.local_people != NOT_WEIGHED)
    weighed = weighed[np.argsort(-constraints.local_probabilities[weighed], kind="stable")]
    labels = np.c_[site.tracklets.deliveries, site.tracklets.cameras, constraints.local_people]
    _, firsts, person = np.unique(labels[weighed], axis=0, return_index=True, return_inverse=True)
    leaders = weighed[firsts[person]]
    # The first stage has decided, so at the default threshold all its links hold.
    chances = constraints.local_probabilities[weighed].clip(MIN_PROBABILITY)
    wanted = (leaders != weighed) & np.isin(person, person[new[weighed]])
    return Pairs(np.c_[leaders, weighed], chances).take(wanted)


def _places(labels: np.ndarray, described: np.ndarray) -> np.ndarray:
    """For each tracklet, the place in `described` of one with its label, or -1."""
    place = np.full(len(labels), -1)
    place[labels[described]] = np.arange(len(described))
    return place[labels]


def _pool(site: Site, fixed: People, windows: np.ndarray, chosen: np.ndarray) -> Site:
    """The `chosen` tracklets alone, with all that keeps their `fixed` groups apart."""
    apart, traits = fixed.conflicts()
    places = _places(fixed.person, chosen)
    return site._replace(
        tracklets=site.tracklets.take(chosen).renumbered(),
        apart=Pairs(apart, np.ones(len(apart))).among(places),
        traits=traits[chosen],
        windows=np.c_[places, windows][(places >= 0) & (windows != NOT_WEIGHED)],
    )


def _tempered(chances: np.ndarray, numbers: np.ndarray, descriptor: str | None) -> np.ndarray:
    """A tuned network has learned its training links by heart, the wrong ones too."""
    confidence, trained_up_to = link_confidence(descriptor)
    learned = (numbers <= trained_up_to) & (chances > 0.5)
    return np.where(learned, 0.5 + (chances - 0.5) * (2 * confidence - 1), chances)


class _Task(NamedTuple):
    """What holds for all parts of one linking. Each array is (tracklets,)."""

    site: Site
    request: Request
    numbers: np.ndarray
    earlier: np.ndarray  # the groups of the IDs so far
    units: np.ndarray  # the local people; any other tracklet is a unit of its own
    windows: np.ndarray
    warm_start: Pairs  # earlier links that the first round learns from
    # Wrong links in one view share a pose or a background, and a metric would learn just that.
    is_one_view: bool


def _link_part(
    task: _Task, fixed: People, known: np.ndarray, part: np.ndarray, progress: Progress
) -> tuple[People, Pairs, dict[int, float]]:
    """Joins the `fixed` groups of the `part` with each other, and with those of the `known`.

    Returns:
        The groups, the links, and the probabilities of the tracklets that were decided on.
    """
    request, weights = task.request, shipped_weights()
    chosen = np.sort(np.r_[worth_comparing(task.site, fixed.person, known, part), part])
    pool, new = _pool(task.site, fixed, task.windows, chosen), np.isin(chosen, part)
    start = np.unique(fixed.person[chosen], return_inverse=True)[1]
    lessons = task.warm_start.among(_places(np.arange(len(fixed)), chosen))
    if 2 * len(part) < len(chosen):
        count = 1  # The known people teach the metric.
    elif len(lessons.pairs):
        count = _ROUNDS_WITH_LINKS
    else:
        count = 1 if task.is_one_view else _ROUNDS
    results = rounds(weights, pool, start, new, Links(lessons))
    for _ in progress(range(count), "Linking"):
        gallery, result = next(results)

    places, chances = result.made.plus(result.missed)
    pairs, least = chosen[places], request.min_probability
    found = Pairs(pairs, _tempered(chances, task.numbers[pairs.max(axis=1)], request.descriptor))
    lowered = least if request.new_threshold else max(least - _REPAIR_MARGIN, LEAST_LINK)
    upheld = surest_first(found.take(inside(found, task.earlier)), lowered)
    joined = fixed.joined(upheld, surest_first(found, least))

    groups = np.unique(joined.person[chosen], return_inverse=True)[1]
    # One who was alone had the probability of being new, and now needs that of the link.
    was_alone = np.bincount(start)[start] == 1
    wanted = np.flatnonzero(new | was_alone & (np.bincount(groups)[groups] > 1))
    units = np.unique(task.units[chosen], return_inverse=True)[1]
    stated = stated_probabilities(weights, gallery, groups, units, wanted)
    stated = _tempered(stated, task.numbers[chosen[wanted]], request.descriptor)
    return joined, found, dict(zip(chosen[wanted].tolist(), stated.tolist(), strict=True))


def _parts(new: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    """The `new` tracklets in nearly equal parts, in their order, with each group in one part."""
    count = -(-len(new) // _LARGEST_PART)
    _, firsts, group = np.unique(groups[new], return_index=True, return_inverse=True)
    part = (firsts * count // max(len(new), 1))[group]
    return [new[part == number] for number in np.unique(part)]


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
    people, links, described = constraints.people, assignment.links, site.tracklets.crops > 0
    earlier = people.joined(merge_order(assignment.ids, links)).person
    new = _reopened(people, earlier, links, request)
    stays = constraints.pinned | ~new | ~described
    whole = np.where(np.isin(earlier, earlier[stays]), earlier, -1)
    kept = links.take(inside(links, whole) | ~new[links.pairs].any(axis=1))

    local = _local_links(site, constraints, new)
    fixed = people.joined(merge_order(whole, links), surest_first(local, request.min_probability))
    holds = inside(local, fixed.person)
    # Where an answer has overruled the first stage, the model may place that tracklet anew.
    windows = constraints.windows.copy()
    windows[local.pairs[~holds, 1]] = NOT_WEIGHED
    local = local.take(holds)
    units = connected(len(new), *local.pairs.T)

    warm_start = Pairs()
    if not (request.unseen.any() or request.new_features):
        likely = people.joined(merge_order(earlier, links), surest_first(links, LEAST_LINK)).person
        warm_start = links.take(inside(links, likely))
    cameras = np.unique(site.tracklets.cameras[described])
    is_one_view = len(cameras) == 1 and bool(cameras[0] >= 0)  # -1 is unknown, so it may be many.
    site = site._replace(tracklets=site.tracklets.renumbered())
    task = _Task(
        site, request, assignment.numbers, earlier, units, windows, warm_start, is_one_view
    )
    known, probabilities = described & ~new, assignment.probabilities.copy()
    for part in _parts(np.flatnonzero(described & new), fixed.person):
        fixed, found, stated = _link_part(task, fixed, np.flatnonzero(known), part, progress)
        kept, known[part] = kept.plus(found), True
        probabilities[list(stated)] = list(stated.values())
    in_company = local.pairs[new[local.pairs] & described[local.pairs]]
    probabilities[in_company] *= constraints.local_probabilities[in_company]
    return assignment._replace(
        ids=fixed.person, probabilities=probabilities, links=kept.plus(local).distinct()
    )
