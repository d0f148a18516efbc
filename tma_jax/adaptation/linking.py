"""The steps that link tracks into people, and hand out IDs."""

from typing import NamedTuple

import numpy as np

from tma_jax.adaptation.memory import compact_vectors
from tma_jax.adaptation.state import Linked, State
from tma_jax.data.pairs import SAME
from tma_jax.data.tracks import plausible_times, spans
from tma_jax.errors import InputError
from tma_jax.features.compact import is_pretrained
from tma_jax.features.tuned import link_confidence
from tma_jax.identity import Identities, Log, People, Source
from tma_jax.identity.ids import LEAST_LINK, assign_ids, held, identities
from tma_jax.linking.gallery import Site
from tma_jax.linking.metric import Scatter
from tma_jax.linking.model import shipped_weights
from tma_jax.linking.rounds import Links, rounds, stated_probabilities
from tma_jax.linking.sightings import motion
from tma_jax.linking.tracklets import Pairs, Tracklets
from tma_jax.progress import Progress, silent

# New tracks are linked from scratch, so that the order of deliveries matters little.
_ROUNDS, _ROUNDS_AFTER_ANSWERS = 5, 2
# A merge that IDs rest on is undone once its probability is this far under `min_probability`.
_REPAIR_MARGIN = 0.2
# From this many samples on, all tracks are linked anew only after growth by this factor.
LARGE_POOL, _GROWTH = 4096, 1.25


class Described(NamedTuple):
    """What linking needs beside the log."""

    samples: np.ndarray  # the numbers of those that have a vector
    vectors: np.ndarray
    pretrained: bool
    continuity: Pairs  # between samples
    pinned: np.ndarray = np.zeros(0, int)  # samples whose links stay as they are
    photos: np.ndarray = np.zeros(0, int)  # samples that were enrolled


def _described(state: State) -> Described:
    memory, continuity = state.memory, motion(state.sightings, state.people.cameras, {})[1]
    pretrained = is_pretrained(len(memory.subspace.origin))
    return Described(memory.numbers, compact_vectors(memory), pretrained, continuity)


def _fixed_people(state: State, described: Described, since: int) -> People:
    """Without the pseudo-labels, and without the reported links that a repair may undo.

    An ID stays whole if it has a track whose vectors are gone, or a name. An enrolled photo's name
    does not count, since nobody has seen the tracks that were linked to it.
    """
    people, log = state.people, state.people.log
    groups, ends = people.believing(np.inf).person, people.track[np.c_[log.first, log.second]]
    lost = ~np.isin(people.track, people.track[described.samples])
    named = np.setdiff1d(log.by(Source.GIVEN).first, described.photos)
    whole = groups[np.r_[named, np.flatnonzero(lost)]]
    stays = np.isin(groups[log.first], whole) | np.isin(ends, described.pinned).any(axis=1)
    stays = (log.source == Source.REPORTED) & (stays | state.selection.keep_ids)
    guessed = np.isin(log.source, [Source.GUESS, Source.REPORTED])
    return people.with_log(log.take(~guessed | stays | (ends < since).all(axis=1)))


def _places(labels: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """For each sample, the place in `firsts` of one with its label, or -1."""
    place = np.full(len(labels), -1)
    place[labels[firsts]] = np.arange(len(firsts))
    return place[labels]


def site_of(state: State, fixed: People, described: Described) -> tuple[Site, np.ndarray]:
    """The site, and the first sample of each of its tracklets."""
    samples, vectors, pretrained, continuity, *_ = described
    seen, track = state.sightings.take(samples), state.people.track
    firsts, tracklet = np.unique(track[samples], return_inverse=True)
    _, starts, ends = spans(tracklet, plausible_times(tracklet, seen.times))
    cameras, deliveries = (
        np.unique(column[firsts], return_inverse=True)[1]
        for column in (fixed.cameras, state.sightings.deliveries)
    )
    apart, traits = fixed.conflicts()
    return Site(
        Tracklets.of(vectors, tracklet, cameras, deliveries, (starts + ends) / 2),
        Scatter.within(vectors, tracklet),
        Pairs(apart, np.ones(len(apart))).among(_places(fixed.person, firsts)),
        continuity.among(_places(track, firsts)),
        traits[firsts],
        pretrained,
    ), firsts


def _current_links(people: People, firsts: np.ndarray) -> Links:
    """Without those that the latest answers contradict."""
    log, groups = people.log.by(Source.GUESS, Source.REPORTED), people.believing(LEAST_LINK).person
    links = Pairs(np.c_[log[:2]], log.weight).take(groups[log.first] == groups[log.second])
    return Links(links.among(_places(people.track, firsts)))


def _tempered(state: State, samples: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """A tuned network has learned its training links by heart, the wrong ones too."""
    confidence, trained_up_to = link_confidence(state.descriptor)
    learned = (state.ledger.numbers[samples] <= trained_up_to) & (chances > 0.5)
    return np.where(learned, 0.5 + (chances - 0.5) * (2 * confidence - 1), chances)


def _entries(state: State, pairs: np.ndarray, chances: np.ndarray) -> Log:
    """As pseudo-labels, or as reported links where they uphold an earlier ID."""
    earlier, least = state.people.believing(np.inf).person[pairs], state.selection.min_probability
    margin = _REPAIR_MARGIN * (state.linked.min_probability in (None, least))
    chances = _tempered(state, pairs.max(axis=1), chances)
    upheld = (earlier[:, 0] == earlier[:, 1]) & (chances >= max(least - margin, LEAST_LINK))
    return Log.of_pairs(pairs, SAME, np.where(upheld, Source.REPORTED, Source.GUESS), chances)


def link(state: State, described: Described, since: int = 0, progress: Progress = silent) -> State:
    """Replaces the model's links of the tracks from sample `since` on, and their probabilities."""
    weights, least = shipped_weights(), state.selection.min_probability
    people = _fixed_people(state, described, since)
    fixed = people.believing(np.inf)
    site, firsts = site_of(state, fixed, described)
    _, leaders, group = np.unique(fixed.person[firsts], return_index=True, return_inverse=True)
    afresh, new = has_new_samples(state), firsts >= since
    links = Links() if afresh else _current_links(state.people, firsts)
    found = rounds(weights, site, leaders[group], new, links)
    # No pseudo-label speaks of a newcomer, so for them one round is enough.
    for _ in progress(
        range(1 if since else _ROUNDS if afresh else _ROUNDS_AFTER_ANSWERS), "Linking"
    ):
        gallery, links = next(found)
    pairs, chances = links.made.plus(links.missed)
    people = people.with_log(people.log.plus(_entries(state, firsts[pairs], chances)))
    groups = np.unique(people.believing(least).person[firsts], return_inverse=True)[1]
    wanted = np.flatnonzero(np.isin(groups, groups[new]))
    stated = state.ledger.probabilities.copy()
    stated[firsts[wanted]] = _tempered(
        state, firsts[wanted], stated_probabilities(weights, gallery, groups, wanted)
    )
    in_full = state.linked.in_full if since else len(people)
    return state.replace(
        people=people,
        ledger=state.ledger._replace(probabilities=stated[people.track]),
        linked=Linked(len(people), in_full, state.descriptor, state.answers, least),
    )


def has_new_samples(state: State) -> bool:
    """Whether there are samples or features that the links have not seen."""
    return state.linked.samples < len(state.people) or state.linked.descriptor != state.descriptor


def _is_outdated(state: State) -> bool:
    linked, least = state.linked, state.selection.min_probability
    return (linked.answers, linked.min_probability) != (state.answers, least) or linked.outdated


def links_are_stale(state: State) -> bool:
    return has_new_samples(state) or _is_outdated(state)


def relinked(
    state: State, progress: Progress = silent, described: Described | None = None
) -> State:
    """Brings the links up to date, with no more work than the changes call for."""
    linked = state.linked
    if not (described or state.kept) or not links_are_stale(state):
        return state
    only_newcomers = (
        linked.descriptor == state.descriptor
        and not _is_outdated(state)
        and linked.samples >= LARGE_POOL
        and len(state.people) < _GROWTH * min(linked.in_full, linked.samples)
    )
    return link(state, described or _described(state), linked.samples * only_newcomers, progress)


def with_ids(state: State) -> State:
    """Hands out IDs by the links as they stand."""
    people, groups = held(state.people, state.selection.min_probability)
    ledger = assign_ids(people, groups, state.ledger, by_size=not state.selection.keep_ids)
    return state.replace(people=people, ledger=ledger)


def identify(state: State, *, progress: Progress = silent) -> tuple[State, Identities]:
    """Gives every sample a persistent ID, with or without answers. This is ours, not the paper's.

    Args:
        state: with at least one batch. From here on it clusters.

    Returns:
        The next state, and the IDs. Later evidence may undo one of the model's own merges if it
        is clear, unless `keep_ids` is set. Answers and given identities always hold.

    >>> from tma_jax.adaptation import add_batch, init
    >>> rng = np.random.default_rng(0)
    >>> people, tracks = np.arange(240) // 12, np.arange(240) // 4
    >>> features = rng.normal(size=(20, 64))[people] + rng.normal(size=(240, 64)) / 2
    >>> identify(add_batch(init(), features, tracks=tracks))[1].identity[:24:4].tolist()
    [0, 0, 0, 12, 12, 12]
    """
    if not len(state.people):
        raise InputError("There are no samples yet: call add_batch first.")
    state = with_ids(relinked(state.self_linking(), progress))
    return state, identities(state.people, state.ledger)
