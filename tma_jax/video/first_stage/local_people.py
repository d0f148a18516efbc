"""Decides who is who, as a pure function of the past and of what has been seen since."""

from typing import NamedTuple

import numpy as np

from tma_jax.data.pairs import group_sums
from tma_jax.numerics.proximal import unit_length
from tma_jax.video.first_stage import evidence
from tma_jax.video.first_stage.beliefs import Beliefs, TrackerCounts
from tma_jax.video.first_stage.past import Grouping, Past, Tallies, counted, counts_of_looks
from tma_jax.video.first_stage.seen import LOST, Seen
from tma_jax.video.first_stage.steps import Steps
from tma_jax.video.motion import DUPLICATE, AtOnce, Paths, at_once, in_turn

WINDOW = 180.0  # Appearance alone joins pieces that are at most this many seconds apart.
_ROUNDS = 3
# A leap's squared length is over so many times the usual one. Its looks are hardly hidden.
_LEAP, _CLEAR = 2.5, 0.1
# The prior log-odds of a join. Without other evidence, they fall with the log of the number of
# people. Motion and overlap raise them, and a track that was not cut is all but certain.
_CROWD, _MOTION, _MOTION_FROM, _OVERLAP, _UNCUT = 0.55, 0.65, 1.8, 5.5, 30.0
_SHARED_PIXELS = 0.5  # Overlapping boxes look alike anyway, so appearance counts only so much.
# Someone is counted with so many clear looks, or this share of what is usual in the recording.
_ENOUGH, _OF_THE_USUAL = 6.0, 0.15
_GLIMPSE, _MOSTLY = 3, 0.9  # So is someone with this many looks, if nearly all of them are clear.


class _Pieces(NamedTuple):
    """The nodes that are joined are the people of the past, and then these pieces."""

    nodes: np.ndarray
    boxes: np.ndarray  # (boxes, 5): their paths, one after another
    firsts: np.ndarray  # where each begins in `boxes`
    is_cut: np.ndarray  # whether it is cut off from what came before it
    previous: np.ndarray  # the node before it in its track, or -1
    stays: np.ndarray  # the prior log-odds that it shows the same person as that


def _raise(priors: np.ndarray, pairs: np.ndarray, odds: np.ndarray) -> None:
    first, second = pairs.T
    priors[first, second] = priors[second, first] = np.maximum(priors[first, second], odds)


def _priors(past: Past, pieces: _Pieces, crowd: int) -> np.ndarray:
    """(nodes, nodes) log-odds, from the times, the tracker's numbers and motion."""
    old, size = len(past.owners), pieces.nodes[-1] + 1
    rows = np.r_[past.ends.reshape(-1, 5), pieces.boxes]
    firsts = np.r_[0 : 2 * old : 2, 2 * old + pieces.firsts]
    paths, nodes = Paths.of(rows, firsts), np.r_[past.places(past.owners), pieces.nodes]
    starts, ends = np.full((2, size), -np.inf)
    starts[pieces.nodes] = paths.starts[old:]
    np.maximum.at(ends, nodes, paths.ends)
    # Without boxes, it is left to the second stage to compare different tracks.
    has_boxes = np.bincount(nodes, np.isfinite(rows[firsts, 1])) > 0
    weighed = (starts[:, None] - ends <= WINDOW) & has_boxes
    priors = np.where(weighed & weighed.T, -_CROWD * np.log(crowd), -np.inf)

    later = pieces.previous >= 0
    stays = np.where(pieces.is_cut, pieces.stays, _UNCUT)
    _raise(priors, np.c_[pieces.previous, pieces.nodes][later], stays[later])

    pairs, ratios = in_turn(paths, old + np.flatnonzero(pieces.is_cut))
    order = np.argsort(ratios)  # Of a person's several ends, the best is written last.
    _raise(priors, nodes[pairs[order]], _MOTION * (ratios[order] - _MOTION_FROM))
    return priors


def _duplicates(
    beliefs: Beliefs, together: AtOnce, sums: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For pieces that share some time: whether they may be two boxes on one person, and the prior
    log-odds of that."""
    priors = beliefs.duplicate + _OVERLAP * (together.overlap - 0.5)
    maybe = ~together.apart
    first, second = together.pairs[maybe].T
    cosines = np.vecdot(unit_length(sums[first]), unit_length(sums[second]))
    alike = evidence.appearance(beliefs.signal, cosines, weights[first], weights[second])
    maybe[maybe] = priors[maybe] + _SHARED_PIXELS * alike > 0
    return maybe, priors


def _fragments(totals: Tallies, owners: np.ndarray) -> np.ndarray:
    """`owners` are the people of the tracklets, so one who stays for long counts only once."""
    usual = np.median(totals.clear[totals.numbers.searchsorted(owners)])
    enough = totals.clear >= min(_ENOUGH, _OF_THE_USUAL * usual)
    glimpsed = (totals.looks >= _GLIMPSE) & (totals.clear >= _MOSTLY * totals.looks)
    return totals.numbers[~(enough | glimpsed)]


def group_boxes(beliefs: Beliefs, past: Past, seen: Seen) -> Grouping:
    """Cuts and joins once."""
    steps, old = Steps.of(past, seen), len(past.people.numbers)
    entries = past.as_people(seen, steps.rows).plus(past.people)
    whitened = beliefs.whitened(entries.sums, entries.weights)
    cut = steps.cuts(beliefs, whitened, entries.weights)

    heads = np.flatnonzero(cut | steps.begins)
    nodes, firsts = old + np.arange(len(heads)), steps.cut_at[heads]
    previous = np.where(steps.first[heads], steps.before[heads], nodes - 1)
    stays = beliefs.stays[steps.kinds[heads]]
    pieces = _Pieces(nodes, seen.paths[steps.order], firsts, cut[heads], previous, stays)
    entry_nodes = np.r_[old + np.cumsum(cut | steps.begins) - 1, np.arange(old)]
    sums, weights = group_sums(whitened, entry_nodes), np.bincount(entry_nodes, entries.weights)

    priors = _priors(past, pieces, beliefs.crowd)
    # A date on the full minute would be taken for one that has lost its seconds.
    together = at_once(Paths.of(pieces.boxes - [seen.times[0], 0, 0, 0, 0], firsts))
    maybe, odds = _duplicates(beliefs, together, sums[old:], weights[old:])
    _raise(priors, nodes[together.pairs[maybe]], odds[maybe])
    apart = np.zeros(priors.shape, bool)
    apart[tuple(np.r_[nodes[together.pairs[~maybe]], past.places(past.apart)].T)] = True
    groups, chances = evidence.joined(beliefs.signal, sums, weights, priors, apart | apart.T)

    first_rows = steps.order[firsts]
    earliest = np.full(len(groups), past.boxes + seen.size)
    np.minimum.at(earliest, groups, np.r_[past.people.numbers, past.boxes + first_rows])
    people = earliest[groups]
    box_nodes = np.empty(seen.size, int)
    box_nodes[steps.order] = np.repeat(nodes, np.diff(firsts, append=seen.size))
    changed = (previous >= 0) & (people[previous] != people[nodes])
    begins, switches = np.zeros((2, seen.size), bool)
    begins[first_rows] = changed | (previous < 0) | (seen.lost[first_rows] > LOST)
    switches[steps.rows[heads]] = changed & cut[heads]
    places = np.full(seen.size, -1)
    is_place = seen.is_look[steps.rows] | cut
    places[steps.rows] = np.where(is_place & ~(steps.first & (steps.before < 0)), steps.kinds, -1)
    totals = entries.pooled(people[entry_nodes])
    owners = people[np.r_[past.places(past.owners), box_nodes[begins]]]
    return Grouping(
        people=people[box_nodes],
        probabilities=chances[box_nodes],
        begins=begins,
        places=places,
        switches=switches,
        renamed=people[:old],
        totals=totals,
        fragments=_fragments(totals, owners),
        at_once=first_rows[together.pairs],
        overlap=together.overlap > DUPLICATE,
    )


def _learned(past: Past, seen: Seen, grouping: Grouping) -> Beliefs:
    counts = counted(past, seen, grouping, seen.size)
    return Beliefs.of(counts, grouping.totals.sums, grouping.totals.weights)


def _runs(seen: Seen) -> np.ndarray:
    """A number for each look. It changes with the track, and where one clear look leaps to the
    next, much further than is usual and about as far as to someone else."""
    order = np.argsort(seen.tracks[seen.is_look], kind="stable")
    rows = np.flatnonzero(seen.is_look)[order]
    goes_on = np.diff(seen.tracks[rows]) == 0
    is_clear = np.maximum(seen.hidden, seen.near)[rows] < _CLEAR
    moves = np.diff(seen.vectors[order], axis=0)
    squares = np.vecdot(moves, moves)
    usual = np.median(squares[goes_on]) if goes_on.any() else 0
    far = max(_LEAP * usual, seen.vectors.var(axis=0).sum())
    leaps = is_clear[:-1] & is_clear[1:] & (squares > far)
    return np.cumsum(np.r_[False, leaps | ~goes_on])[np.argsort(order)]


def first_beliefs(past: Past, seen: Seen, tracker: TrackerCounts) -> Beliefs:
    """Before anything is decided, each track stands for a person. A glaring ID switch is left
    out, or the whitening would hide the very difference that it makes."""
    counts, people = past.counts, past.people
    if len(rows := np.flatnonzero(seen.is_look)):
        looks, runs = past.as_people(seen, rows), _runs(seen)
        totals = looks.pooled(runs)
        counts = counts.plus(counts_of_looks(looks, runs, totals)._replace(tracker=tracker))
        people = people.plus(totals)
    return Beliefs.of(counts, people.sums, people.weights)


def weigh(past: Past, seen: Seen) -> tuple[Grouping, Beliefs]:
    """Decides, learns from the grouping how far the tracker can be believed, and decides again."""
    grouping = group_boxes(beliefs := first_beliefs(past, seen, TrackerCounts()), past, seen)
    for _ in range(_ROUNDS - 1):
        grouping = group_boxes(beliefs := _learned(past, seen, grouping), past, seen)
    return grouping, beliefs
