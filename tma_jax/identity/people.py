"""What the log implies: who is who, which questions are settled, and the labels to train on."""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np
import scipy.sparse

from tma_jax.data.pairs import DIFFERENT, SAME, UNKNOWN, PairLabels, key_pairs, pair_keys
from tma_jax.identity.log import EMPTY_LOG, OUTRIGHT, Log, Source
from tma_jax.identity.merging import connected, merged

# Two people merge once the answers alone put the odds of their being one above this.
_MERGE_ODDS = 200
_MAX_CONFIRMATIONS = 4
_LEAST_DOUBT = 0.01  # A pseudo-label with a lower probability is no reason to doubt a non-match.


class Rules(NamedTuple):
    """What the user has stated about the data and the answers."""

    one_to_one: bool = False  # nobody has two images in one camera
    label_noise: float = 0.0
    asks_again: bool = True  # otherwise, an answer that may be wrong labels its own pair only

    @property
    def answer_odds(self) -> float:
        """The log-odds that one answer carries."""
        noise = min(max(self.label_noise, 1e-9), 0.45)
        return math.log((1 - noise) / noise)

    @property
    def confirmations(self) -> float:
        """By how much "same" must lead to merge two people, or "different" to part them."""
        if self.label_noise and not self.asks_again:
            return math.inf
        return min(math.ceil(math.log(_MERGE_ODDS) / self.answer_odds), _MAX_CONFIRMATIONS)


class Evidence(NamedTuple):
    """About the two people of each of some pairs."""

    lead: np.ndarray  # "same" votes less "different" ones
    asked: np.ndarray
    closed: np.ndarray  # settled, so not worth a question


@dataclasses.dataclass(frozen=True)
class People:
    """A reading of the log. Nothing is carried from one reading to the next.

    A contradiction reopens a question. Guesses join nobody and settle nothing.

    >>> log = Log.of([0, 1], [1, 2], [1, -1], Source.ANSWER)
    >>> People(cameras=np.array([0, 1, 0]), log=log).person.tolist()
    [0, 0, 2]
    """

    cameras: np.ndarray  # of every sample so far; -1 is unknown
    log: Log = EMPTY_LOG
    rules: Rules = dataclasses.field(default_factory=Rules)

    def __len__(self) -> int:
        return len(self.cameras)

    def with_log(self, log: Log) -> "People":
        return People(self.cameras, log, self.rules)

    @functools.cached_property
    def answers(self) -> Log:
        return self.log.by(Source.ANSWER)

    @functools.cached_property
    def _seen_by(self) -> np.ndarray:
        return self.cameras[:, None] == np.arange(self.cameras.max(initial=0) + 1)

    @functools.cached_property
    def _exclusive(self) -> np.ndarray:
        """What one person cannot have twice: a given identity, and under one-to-one a camera."""
        given = np.isin(np.arange(len(self)), self.log.by(Source.GIVEN)[:2])
        return np.c_[given, self._seen_by] if self.rules.one_to_one else given[:, None]

    @functools.cached_property
    def person(self) -> np.ndarray:
        """For each sample, the lowest sample of its person."""
        return merged(self.log, self._exclusive, self.rules.confirmations)

    @functools.cached_property
    def track(self) -> np.ndarray:
        """For each sample, the lowest sample of its track."""
        return connected(len(self), *self.log.by(Source.TRACK)[:2])

    def joined(self, *pairs: np.ndarray) -> "People":
        """These people, joined by the pairs (m, 2) in turn, as far as the log allows.

        A pair yields to any lead of "different", and to an unconfirmed "same".
        """
        (keys, lead, _), everyone = self._votes, np.arange(len(self))
        weights = np.where(lead < 0, OUTRIGHT, 1)
        votes = Log.of_pairs(np.c_[key_pairs(keys)], np.sign(lead), Source.ANSWER, weights)
        log = Log.of(everyone, self.person, SAME, Source.TRACK).plus(votes)
        log = log.plus(Log.of_pairs(np.vstack(pairs), SAME, Source.ANSWER))
        joins = Log.of(everyone, merged(log, self._exclusive, 1), SAME, Source.TRACK)
        return self.with_log(self.log.plus(joins.take(joins.second != self.person)))

    def believing(self, least: float) -> "People":
        """`joined` by the reported links, and then by pseudo-labels of at least that weight."""
        log, reported = self.log, self.log.source == Source.REPORTED
        guessed = reported | (log.source == Source.GUESS)
        guesses = log.take((log.vote == SAME) & (reported | guessed & (log.weight >= least)))
        guesses = guesses.take(np.lexsort((-guesses.weight, guesses.source != Source.REPORTED)))
        # Without their votes, the other pseudo-labels still keep a pair from counting as different.
        doubts = log._replace(vote=log.vote * ~guessed).take(
            ~guessed | (log.weight >= _LEAST_DOUBT)
        )
        return self.with_log(doubts).joined(np.c_[guesses.first, guesses.second])

    def _pooled(self, flags: np.ndarray) -> np.ndarray:
        pooled, (samples, columns) = np.zeros_like(flags), np.nonzero(flags)
        pooled[self.person[samples], columns] = True
        return pooled

    def _in_common(self, flags: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Whether the two samples' people share one of the `flags` (samples, flags)."""
        packed = np.packbits(self._pooled(flags), axis=1)
        return (packed[self.person[first]] & packed[self.person[second]]).any(axis=-1)

    def conflicts(self) -> tuple[np.ndarray, np.ndarray]:
        """Pairs (m, 2) of people with a lead of "different", and each sample's person's exclusive
        traits, of which two people must share none to merge."""
        keys, lead, _ = self._votes
        return np.c_[key_pairs(keys[lead < 0])], self._pooled(self._exclusive)[self.person]

    def share_camera(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return self._in_common(self._seen_by, first, second)

    def _tally(self, log: Log) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sorted keys of the pairs of people in `log`, their leads and their numbers of votes."""
        keys = pair_keys(self.person[log.first], self.person[log.second])
        keys, index = np.unique(keys, return_inverse=True)
        lead, asked = (
            np.bincount(index, x, len(keys)) for x in (log.vote * log.weight, log.vote != 0)
        )
        return keys, lead, asked

    @functools.cached_property
    def _votes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._tally(self.log.by(Source.ANSWER, Source.TOGETHER))

    def _apart(self, lead: np.ndarray, asked: np.ndarray) -> np.ndarray:
        needed = self.rules.confirmations
        return (lead <= -needed) | (asked >= 3 * needed + 2) & (lead <= 0)

    def evidence(self, first: np.ndarray, second: np.ndarray) -> Evidence:
        a, b = self.person[first], self.person[second]
        keys, lead, asked = (np.r_[column, 0] for column in self._votes)
        found = np.searchsorted(keys[:-1], wanted := pair_keys(a, b))
        found[keys[found] != wanted] = -1
        unsure = self.track[np.array(self.answers.take(self.answers.vote == UNKNOWN)[:2])]
        closed = (a == b) | self._in_common(self._exclusive, a, b) | self._apart(lead, asked)[found]
        closed |= np.isin(pair_keys(self.track[first], self.track[second]), pair_keys(*unsure))
        return Evidence(lead[found], asked[found], closed)

    def closed_block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """`evidence(...).closed` for a whole grid, bar the pairs marked unsure."""
        keys, lead, asked = self._votes
        pairs = key_pairs(keys[self._apart(lead, asked)])
        apart = scipy.sparse.csr_array((np.ones(len(pairs[0]), bool), pairs), (len(self),) * 2)
        a, b = self.person[rows], self.person[columns]
        known = (a[:, None] == b) | self._in_common(self._exclusive, a[:, None], b)
        return known | (apart + apart.T)[a][:, b].toarray()

    def answered(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.isin(pair_keys(first, second), pair_keys(*self.answers[:2]))

    def disputed(self) -> np.ndarray:
        """Pairs (m, 2) called "same" whose people have neither merged nor been parted."""
        pairs = np.column_stack(self.answers[:2])[self.answers.vote == SAME]
        evidence = self.evidence(*pairs.T)
        return pairs[~evidence.closed & (evidence.lead >= 0)]

    def rejections(self) -> np.ndarray:
        """For each sample, how many "different" answers it is part of."""
        rejected = self.answers.take(self.answers.vote == DIFFERENT)
        return np.bincount(np.r_[rejected.first, rejected.second], minlength=len(self))

    @property
    def tracks(self) -> int:
        return int(np.sum(self.track == np.arange(len(self))))

    def track_counts(self) -> np.ndarray:
        """How many tracks each person has, by their lowest sample."""
        return np.bincount(self.person[self.track == np.arange(len(self))], minlength=len(self))

    def merges(self) -> int:
        """The number of tracks that joined another's person."""
        return self.tracks - int(np.count_nonzero(self.track_counts()))

    def matched(self) -> np.ndarray:
        """The people with more than one track."""
        return np.flatnonzero(self.track_counts() > 1)

    def labels(self, samples: np.ndarray, presume_different: bool) -> tuple[np.ndarray, PairLabels]:
        """The places in `samples` about which something is known, and their labels.

        From weakest to strongest: presumption, pseudo-labels, exclusion, votes. Only a lead of
        "different" makes a pair with votes a non-match.
        """
        spoken_of = self.person[np.concatenate(self.log.take(self.log.vote != UNKNOWN)[:2])]
        labelled = np.flatnonzero(np.isin(self.person[samples], spoken_of))
        people, groups = np.unique(self.person[samples[labelled]], return_inverse=True)
        relation = np.full((len(people),) * 2, DIFFERENT if presume_different else UNKNOWN, np.int8)

        def enter(keys: np.ndarray, labels: np.ndarray) -> None:
            present = np.isin(key_pairs(keys), people).all(axis=0)
            a, b = np.searchsorted(people, key_pairs(keys[present]))
            relation[a, b] = relation[b, a] = labels[present]

        keys, lead, _ = self._tally(self.log.by(Source.GUESS))
        enter(keys, np.sign(lead))
        relation[self._in_common(self._exclusive, people[:, None], people)] = DIFFERENT
        keys, lead, _ = self._votes
        excluded = self._in_common(self._exclusive, *key_pairs(keys))
        enter(keys, np.where(excluded & (lead > 0), UNKNOWN, np.sign(lead)))
        np.fill_diagonal(relation, SAME)
        return labelled, PairLabels(groups, relation)
