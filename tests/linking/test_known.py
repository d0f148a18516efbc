import numpy as np

from tma_jax.linking.groups import Groups, still_cameras
from tma_jax.linking.known import fit_known
from tma_jax.linking.metric import Scatter
from tma_jax.linking.tracklets import Tracklets


def test_pooling_step_by_step_gives_what_pooling_at_once_gives(rng):
    def tracklets(count):
        vectors, owners = rng.normal(size=(2 * count, 8)).astype("f4"), np.arange(2 * count) // 2
        return Tracklets.of(
            vectors, owners, rng.integers(3, size=count), [0] * count, [np.nan] * count
        )

    scatter = Scatter(np.eye(8, dtype="f4"), 5)
    known = fit_known(np.arange(12), np.arange(12) % 5, tracklets(12), scatter, pretrained=False)
    for _ in range(20):
        known = known.put(rng.permutation(16)[:2], rng.integers(-1, 8, size=2), tracklets(2))
        last = known.numbers.argsort()[-2:]
        numbers, people, same = known.numbers[last], known.people[last], known.tracklets(last)
        assert known.has(numbers, people, same) and not known.has(numbers, people + 1, same)
        assert not known.has(numbers, people, same._replace(means=same.means + 1))
        assert not known.has(numbers + 20, people, same)
        known = known.without([rng.integers(16)])
        everyone, gallery = known.tracklets(np.arange(len(known.numbers))), known.gallery
        groups = np.unique(known.people, return_inverse=True)[1]
        embedded = gallery.metric.embed(everyone, known.people % 3)
        expected = Groups.of(everyone, embedded, groups, still_cameras(everyone))
        for found, wanted in zip(known.pooled, expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-5)
    assert known.without(known.numbers) is None
