"""The loop's use of `linking`: its samples as tracklets, and the links as pseudo-labels."""

from typing import NamedTuple

import numpy as np

from tma_jax.adaptation.memory import compact_vectors
from tma_jax.adaptation.state import Linked, State
from tma_jax.data.pairs import SAME
from tma_jax.data.tracks import middles, spans
from tma_jax.errors import InputError
from tma_jax.features.compact import has_projection
from tma_jax.identity import Identities, Log, People, Source
from tma_jax.identity.ids import LEAST_LINK, identities
from tma_jax.linking.assignment import Assignment, inside, with_ids
from tma_jax.linking.gallery import Site
from tma_jax.linking.link import Constraints, Request, link
from tma_jax.linking.metric import Scatter
from tma_jax.linking.rounds import WORTH_LISTING
from tma_jax.linking.tracklets import Pairs, Tracklets
from tma_jax.progress import Progress, silent

_PSEUDO_LABELS = (Source.GUESS, Source.REPORTED)


class TrackletView(NamedTuple):
    """The state with one entry for each tracklet."""

    firsts: np.ndarray  # (tracklets,) its first sample
    tracklet: np.ndarray  # (samples,)
    people: People  # without the pseudo-labels
    links: Pairs


def tracklet_view(people: People) -> TrackletView:
    firsts, tracklet = np.unique(people.track, return_inverse=True)
    log = people.log
    log = log._replace(first=tracklet[log.first], second=tracklet[log.second])
    guesses = log.by(*_PSEUDO_LABELS)
    said = log.by(Source.GIVEN, Source.TOGETHER, Source.ANSWER)
    links = Pairs(np.c_[guesses.first, guesses.second], guesses.weight)
    return TrackletView(firsts, tracklet, People(people.cameras[firsts], said, people.rules), links)


def site_of(state: State, view: TrackletView) -> Site:
    memory, seen = state.memory, state.sightings
    vectors, owners = compact_vectors(memory, state.descriptor), view.tracklet[memory.numbers]
    times = middles(*spans(view.tracklet, seen.times)[1:])
    deliveries = seen.deliveries[view.firsts]
    return Site(
        Tracklets.of(vectors, owners, view.people.cameras, deliveries, times),
        Scatter.within(vectors, owners),
        apart=Pairs(),
        traits=np.zeros((len(view.firsts), 0), bool),
        pretrained=has_projection(state.descriptor),
    )


def has_new_samples(state: State) -> bool:
    """Whether there are samples or features that the links have not seen."""
    return state.linked.samples < len(state.people) or state.linked.descriptor != state.descriptor


def up_to_date(state: State) -> Linked:
    size, least = len(state.people), state.selection.min_probability
    return Linked(size, state.descriptor, state.answers, least)


def _constraints(state: State, view: TrackletView) -> Constraints:
    size = len(view.firsts)
    named = np.isin(np.arange(size), view.people.log.by(Source.GIVEN).first)
    seen, firsts = state.sightings, view.firsts
    verdict = seen.local_people[firsts], seen.local_probabilities[firsts], seen.windows[firsts]
    pinned = named | state.selection.keep_ids
    return Constraints(view.people, pinned, *verdict)


def relinked(state: State, progress: Progress = silent) -> State:
    """If the state clusters, brings its pseudo-labels up to date. The IDs stay as they are."""
    last, now = state.linked, up_to_date(state)
    if not state.selection.self_link or not state.kept or last == now:
        return state
    view, ledger = tracklet_view(state.people), state.ledger
    firsts = view.firsts
    earlier = state.people.believing(np.inf).person[firsts]
    so_far = Assignment(ledger.numbers[firsts], earlier, ledger.probabilities[firsts])
    request = Request(
        unseen=firsts >= last.samples,
        min_probability=state.selection.min_probability,
        descriptor=state.descriptor,
        new_features=last.descriptor != now.descriptor,
        new_evidence=last.answers != now.answers or last.outdated,
        new_threshold=last.min_probability not in (None, now.min_probability),
    )
    so_far, constraints = so_far._replace(links=view.links), _constraints(state, view)
    found = link(site_of(state, view), constraints, so_far, request, progress)
    # Any pseudo-label keeps its pair from serving as a non-match, so the unlikely ones get none.
    links = found.links.take(found.links.values >= WORTH_LISTING)
    pairs, chances = links
    upheld = inside(links, found.ids) & inside(links, earlier)
    source = np.where(upheld & (chances >= LEAST_LINK), Source.REPORTED, Source.GUESS)
    log = state.people.log
    log = log.take(~np.isin(log.source, _PSEUDO_LABELS))
    return state.replace(
        people=state.people.with_log(log.plus(Log.of_pairs(firsts[pairs], SAME, source, chances))),
        ledger=ledger._replace(probabilities=found.probabilities[view.tracklet]),
        linked=now,
    )


def reported(state: State) -> State:
    """Hands out IDs by the pseudo-labels as they stand, and marks those that the IDs rest on."""
    log, least = state.people.log, state.selection.min_probability
    groups = state.people.believing(least).person
    used = (log.source == Source.GUESS) & (log.weight >= least)
    used &= groups[log.first] == groups[log.second]
    source = np.where(used, Source.REPORTED, log.source).astype(np.int8)
    people = state.people.with_log(log._replace(source=source))
    ledger = with_ids(state.ledger, people, groups, by_size=not state.selection.keep_ids)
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
    state = reported(relinked(state.self_linking(), progress))
    return state, identities(state.people, state.ledger.ids, state.ledger.probabilities)
