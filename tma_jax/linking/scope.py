"""Which tracklets one linking looks at, so that its cost follows the delivery and not the site."""

import numpy as np

from tma_jax.data.pairs import group_sums
from tma_jax.linking.gallery import Site
from tma_jax.linking.metric import FOLDS, fit_metric
from tma_jax.numerics.compiled import blocks, inner_products
from tma_jax.numerics.proximal import unit_length

# A known person is compared by so many of their latest tracklets.
TRACKLETS_PER_PERSON = 20
# The people of this many latest tracklets always take part. They give the metric and the rivals.
_RECENT = 4000
# Of all other people, each newcomer brings in its nearest few.
_NEAREST, _ROWS_AT_ONCE = 2, 128


def latest_of_each(people: np.ndarray) -> np.ndarray:
    """The places of each person's last TRACKLETS_PER_PERSON entries, in order."""
    order = np.argsort(people, kind="stable")
    later = np.searchsorted(people[order], people[order], "right") - np.arange(len(order))
    return np.sort(order[later <= TRACKLETS_PER_PERSON])


def _nearest(queries: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The rows of `people` that are among the nearest to some query. Both are unit vectors."""
    found = []
    for block in blocks(len(queries), _ROWS_AT_ONCE):
        cosines = np.require(inner_products(queries[block], people), requirements="W")
        for _ in range(_NEAREST):  # This is several times quicker than a partition.
            found.append(cosines.argmax(axis=1))
            cosines[np.arange(len(cosines)), found[-1]] = -np.inf
    return np.unique(np.concatenate(found))


def worth_comparing(
    site: Site, people: np.ndarray, known: np.ndarray, newcomers: np.ndarray
) -> np.ndarray:
    """Those of the `known` tracklets with which the `newcomers` are compared.

    Args:
        site: of all tracklets.
        people: (tracklets,) each one's person so far.
        known: places in the site, oldest first.
        newcomers: likewise.
    """
    known = known[latest_of_each(people[known])]
    is_recent = np.isin(people[known], people[known[-_RECENT:]])
    if is_recent.all():
        return known
    sample = np.r_[known[-_RECENT:], newcomers]
    groups = np.unique(people[sample], return_inverse=True)[1]
    tracklets = site.tracklets.take(sample)
    metric = fit_metric(tracklets, site.crop_scatter, groups, groups % FOLDS, site.pretrained)

    def directions(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        names, person = np.unique(people[places], return_inverse=True)
        sums = group_sums(metric.centred(site.tracklets.take(places)), person)
        return names, unit_length(sums @ metric.whitenings[0])

    names, earlier = directions(known[~is_recent])
    nearest = names[_nearest(directions(newcomers)[1], earlier)]
    return known[is_recent | np.isin(people[known], nearest)]
