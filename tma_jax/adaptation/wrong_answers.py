"""Training labels from answers that may be wrong. This part is ours.

One wrong "same" joins two people, and several form chains. So each answered pair gets a
probability, from a latent class model in the manner of Dawid and Skene:

    log-odds of a match = weights · cues + (votes for − votes against) · log((1 − ε) / ε)

The weights and the error rate ε are fitted to the answers themselves, by maximum likelihood. The
cues are the pair's score, the other chains of "same" between its two sides, and its rivals: other
likely matches of either side in the same camera. Rivals weigh fully if people turn out to have one
image per camera, and not at all if they have many. Only the training labels follow this model.
"""

from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.sparse
from scipy.special import expit, log_expit

from tma_jax.adaptation.memory import Memory
from tma_jax.adaptation.state import State
from tma_jax.data.pairs import DIFFERENT, SAME, UNKNOWN, group_sums, pair_keys
from tma_jax.embedding import fit_whitening
from tma_jax.identity import Log, People, Source
from tma_jax.identity.merging import connected
from tma_jax.numerics.compiled import blocks
from tma_jax.numerics.proximal import unit_length

_DIMENSIONS, _FOLDS, _MOST_FITTED, _BLOCK = 256, 3, 50_000, 1 << 16
_FITS, _PASSES_PER_FIT = 8, 5
_CHAINS_BY_CHANCE = 2  # Wrong answers among look-alikes close this many loops around a pair.
# The stated share of wrong answers counts as this many answers.
_PRIOR_ANSWERS, _WEIGHT_DECAY = 20, 0.1
# Of the constant, the score, the chains, the rivals, and an answer's log-odds.
_START = np.array([0.0, 1.0, 0.0, -1.0, 3.0])
_BOUNDS = [(None, None), (0, None), (0, None), (-1, 0), (0, 14)]


class _Pairs(NamedTuple):
    """Each answered pair of nodes, once. A node is a given identity, a track or a lone sample."""

    ends: np.ndarray  # (2, pairs) nodes
    views: np.ndarray  # (2, pairs) numbers each end together with the other end's camera
    same: np.ndarray  # how many answers say so
    different: np.ndarray


def _scores(
    samples: np.ndarray, cameras: np.ndarray, node: np.ndarray, labels: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """Cosines after a whitening on `labels`, as standard scores among each end's own cosines."""
    embedded = fit_whitening(samples, labels, cameras)(samples)
    embedded -= (group_sums(embedded, cameras) / np.bincount(cameras)[:, None])[cameras]
    vectors = unit_length(group_sums(embedded, node))
    spreads = np.sqrt(np.sum((vectors @ vectors.T.dot(vectors)) * vectors, axis=1) / len(vectors))
    cosines = np.zeros(ends.shape[1])
    for block in blocks(len(cosines), _BLOCK):
        cosines[block] = np.einsum("nd,nd->n", *vectors[ends[:, block]])
    return cosines / np.maximum(spreads[ends].mean(axis=0), 1e-6)


def _other_chains(pairs: _Pairs) -> np.ndarray:
    """For each pair, the paths of two or three "same" from one end to the other."""
    linked, size = pairs.same > pairs.different, pairs.ends.max() + 1
    links = scipy.sparse.csr_array((np.ones(linked.sum()), pairs.ends[:, linked]), (size, size))
    links += links.T
    two_steps = links @ links
    walks = (two_steps + two_steps @ links)[*pairs.ends]
    # A walk that goes back along a link and uses the pair's own is no other path.
    return walks - linked * (links.sum(axis=1)[pairs.ends].sum(axis=0) - 1)


def _fit(
    start: np.ndarray, cues: np.ndarray, same: np.ndarray, different: np.ndarray, stated: float
) -> np.ndarray:
    """The cues' weights, and last an answer's log-odds."""

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, trust = parameters[:-1], parameters[-1]
        prior, right, wrong = cues @ weights, log_expit(trust), log_expit(-trust)
        as_match = log_expit(prior) + same * right + different * wrong
        as_other = log_expit(-prior) + different * right + same * wrong
        chance = expit(as_match - as_other)
        loss = _WEIGHT_DECAY * weights @ weights / 2 - np.logaddexp(as_match, as_other).sum()
        loss -= _PRIOR_ANSWERS * (stated * wrong + (1 - stated) * right)
        answers = same.sum() + different.sum() + _PRIOR_ANSWERS
        mistakes = chance @ different + (1 - chance) @ same + _PRIOR_ANSWERS * stated
        slopes = cues.T @ (expit(prior) - chance) + _WEIGHT_DECAY * weights
        return loss, np.append(slopes, mistakes - answers * expit(-trust))

    return scipy.optimize.minimize(loss_and_gradient, start, jac=True, bounds=_BOUNDS).x


def _match_odds(pairs: _Pairs, scores: np.ndarray, stated: float) -> np.ndarray:
    """Each pair's log-odds. Rivals depend on each other, which belief propagation resolves."""
    chains = _other_chains(pairs)
    cues = np.column_stack([np.ones(len(scores)), scores, np.log1p(chains)])
    lead, some = pairs.same - pairs.different, slice(None, None, len(scores) // _MOST_FITTED + 1)
    parameters, rivals = _START, np.zeros(pairs.ends.shape)
    for _ in range(_FITS):
        alone = cues @ parameters[:3] + parameters[4] * lead
        for _ in range(_PASSES_PER_FIT):
            # What a pair claims of one end depends on its rivals at the other end only.
            claims = np.exp(np.clip(alone + parameters[3] * rivals[::-1], -30, 20))
            others = np.bincount(pairs.views.ravel(), claims.ravel())[pairs.views] - claims
            # Matches that confirm each other are one person's images, and no rivals.
            latest = np.log1p(np.maximum(others, 0)) / np.maximum(chains - _CHAINS_BY_CHANCE, 1)
            rivals = (rivals + latest) / 2
        every = np.column_stack([cues, rivals.sum(axis=0)])
        parameters = _fit(_START, every[some], pairs.same[some], pairs.different[some], stated)
    return every @ parameters[:-1] + parameters[-1] * lead


def _joined(people: People, chances: np.ndarray) -> np.ndarray:
    """Each sample's person, by the surest answers first.

    A "same" that is more likely wrong than right counts as less than a vote, so it joins nobody
    by itself. "Different" answers count against a join as they do for the IDs.
    """
    answers = people.answers
    shares = np.where(answers.vote == SAME, np.minimum(2 * chances, 1), 1)
    order = np.argsort(-chances, kind="stable")
    weighed = answers._replace(weight=answers.weight * shares).take(order)
    log = people.log.take(people.log.source != Source.ANSWER).plus(weighed)
    return People(people.cameras, log, people.rules._replace(label_noise=0.0)).person


def _in_doubt(people: People, fixed: np.ndarray) -> bool:
    """Without a chain, a contradiction or a stated error rate, nothing speaks against an answer."""
    first, second, vote, _, _ = people.answers
    chain = connected(len(people), fixed[first[vote == SAME]], fixed[second[vote == SAME]])[fixed]
    contradicted = np.any((chain[first] == chain[second]) & (vote == DIFFERENT))
    longest = np.bincount(chain[np.unique(fixed)]).max()
    return longest > 1 and bool(longest > 2 or contradicted or people.rules.label_noise)


def match_chances(memory: Memory, people: People) -> np.ndarray:
    """For each of `people.answers`, the probability that its two samples show one person."""
    answers = people.answers
    chances = (answers.vote == SAME).astype(float)
    fixed = people.with_log(people.log.by(Source.GIVEN, Source.TRACK)).person
    if not _in_doubt(people, fixed):
        return chances
    # An answer stands as it is if its samples are gone, or if it was given more than one vote.
    judged = np.isin(answers[:2], memory.numbers).all(axis=0) & (answers.weight == 1)
    judged &= (answers.vote != UNKNOWN) & (fixed[answers.first] != fixed[answers.second])
    if not np.any(answers.vote[judged] == SAME):
        return chances

    node = np.unique(fixed[memory.numbers], return_inverse=True)[1]
    cameras = np.unique(people.cameras[memory.numbers], return_inverse=True)[1]
    places = memory.places(np.array(answers[:2])[:, judged])
    _, once, pair = np.unique(pair_keys(*node[places]), return_index=True, return_inverse=True)
    ends = node[places[:, once]]
    views = ends * (cameras.max() + 1) + cameras[places[::-1, once]]
    votes = (np.bincount(pair, answers.vote[judged] == vote) for vote in (SAME, DIFFERENT))
    pairs, stated = _Pairs(ends, views, *votes), people.rules.label_noise

    samples = memory.leading(_DIMENSIONS)
    scores = _scores(samples, cameras, node, node, ends)
    chances[judged] = expit(_match_odds(pairs, scores, stated))[pair]
    if (chances[answers.vote == SAME] > 0.5).all():
        return chances
    # Those first matches give better scores. A whitening pulls together the pairs that it learned
    # from, right or wrong, so each fold is scored by one that did not see its matches.
    person = _joined(people, chances)[memory.numbers]
    fold = np.random.default_rng(0).integers(_FOLDS, size=node.max() + 1)
    for number in range(_FOLDS):
        labels = np.where(fold[node] == number, len(people) + node, person)
        held = fold[ends[0]] == number
        scores[held] = _scores(samples, cameras, node, labels, ends[:, held])
    chances[judged] = expit(_match_odds(pairs, scores, stated))[pair]
    return chances


def trusted_people(memory: Memory, people: People) -> People:
    """Who is who for training. A pair whose "same" is not followed is left without a label."""
    person, log = _joined(people, match_chances(memory, people)), people.log
    followed = person[log.first] == person[log.second]
    withdrawn = (log.source == Source.ANSWER) & ((log.vote == SAME) | followed)
    moved = np.flatnonzero(person != np.arange(len(people)))
    joins = Log.of(moved, person[moved], SAME, Source.TRACK)
    return people.with_log(log._replace(vote=log.vote * ~withdrawn).plus(joins))


def suspect_answers(state: State) -> np.ndarray:
    """The "same" answers that are probably wrong, for a person to review.

    Returns:
        Their places in `state.people.answers`, which is in the order of `record`. The most
        doubtful comes first. The list is empty while nothing speaks against any answer.

    >>> from tma_jax.adaptation import add_batch, init, record
    >>> state = add_batch(init(), np.eye(3)[[0, 0, 1, 1, 2, 2]], cameras=list("ababab"))
    >>> state = record(state, [0, 2, 0, 2], [1, 3, 3, 1], [True, True, True, False])
    >>> suspect_answers(state).tolist()
    [2]
    """
    chances = match_chances(state.memory, state.people)
    first, second, vote, _, _ = state.people.answers
    person = _joined(state.people, chances)
    suspect = np.flatnonzero((vote == SAME) & (person[first] != person[second]))
    return suspect[np.argsort(chances[suspect], kind="stable")]
