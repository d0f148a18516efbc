import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tma_jax import adaptation, tuning
from tma_jax.adaptation.intake import with_features
from tma_jax.evaluation import evaluate_identities, evaluate_ranking
from tma_jax.features import dinov2
from tma_jax.numerics.half import half_product, has_half_products
from tma_jax.numerics.proximal import unit_length
from tma_jax.tuning import core, targets
from tma_jax.tuning.network import Tail, _erased
from tma_jax.tuning.run import taught_people
from tma_jax.tuning.validation import compare, held_out, near_held_out


def test_the_loss_equals_a_literal_one(rng):
    people, cameras = np.array([0, 0, 1, 1, 2, 3, -1]), np.array([0, 1, 0, 1, 1, 2, -1])
    centres, embedded = unit_length(rng.normal(size=(2, 7, 5)))
    own = np.array([0, 1, 2, 3, 4, 5, 0])
    expected = []
    for picture, centre in zip(embedded, own, strict=True):
        odds = np.exp(centres @ picture / 0.07)
        mine = np.flatnonzero(people == people[centre])
        expected.append(
            np.mean([-np.log(odds[c] / odds[cameras == cameras[c]].sum()) for c in mine])
        )
    lesson = tuning.Lesson(None, people, (cameras[:, None] == np.arange(3)).astype(np.float32))
    assert core.contrast(embedded, own, centres, lesson) == pytest.approx(
        np.mean(expected), rel=1e-4
    )


@pytest.mark.parametrize(("rate", "gains"), [(0.02, True), (0.0, False)])
def test_steps_help_new_people_unless_the_rate_is_zero(people, rate, gains):
    (features, identities, cameras), (new, truth, seen_by) = people(150), people(60, first=500)
    head, everyone = np.eye(24, dtype=np.float32), np.ones(300, bool)
    syllabus, centres = targets.targets_and_proxies(features, identities, cameras, everyone, head)
    state, rng = tuning.init(jnp.eye(24), centres), np.random.default_rng(0)

    def rank1(weights):
        vectors = unit_length(new @ np.asarray(weights))
        return evaluate_ranking(vectors @ vectors.T, truth, truth, seen_by, seen_by).cmc[0]

    def linear(weights, key, inputs):
        return inputs @ weights

    step = jax.jit(tuning.step, static_argnames="network")
    for _ in range(200):
        rows = targets.draw_batch(syllabus, 48, rng)
        batch = jax.random.key(0), features[rows], syllabus.own[rows]
        state, _ = step(state, *batch, syllabus.lesson, rate, network=linear)
    gain = rank1(state.weights) - rank1(np.eye(24))
    assert gain > 25 if gains else gain == 0


@pytest.mark.parametrize("labelled", [True, False])
def test_the_verdict_goes_to_the_better_features(people, rng, labelled):
    clear, identities, cameras = people(150, shots=2, nuisance=0.2)
    blurred = clear + 0.8 * rng.normal(size=clear.shape).astype(np.float32)

    def verdict(old, new):
        known = {"identities": identities} if labelled else {"tracks": np.arange(600) // 2}
        state = adaptation.add_batch(adaptation.init(), old, cameras, **known)
        state = adaptation.update(state, quick=True)
        held = held_out(state, np.zeros(600, bool))
        return compare(
            state, adaptation.update(with_features(state, new, "lomo"), quick=True), held
        )

    assert verdict(blurred, clear).better
    assert "Kept the old model" in str(verdict(clear, blurred))
    assert not verdict(clear, clear).better


def test_validation_holds_out_people_and_not_only_their_groups(people):
    features, identities, cameras = people(300, cameras=3, shots=2, width=12, nuisance=2.2)
    state = adaptation.add_batch(adaptation.init(), features, cameras, tracks=np.arange(1800) // 2)
    state = adaptation.update(state, quick=True)
    held = held_out(state, np.zeros(1800, bool))

    def leaked(trained):
        return np.mean(np.isin(np.unique(identities[held]), identities[trained]))

    trained = ~held & ~near_held_out(state, held)
    assert leaked(trained) < leaked(~held) / 2 and leaked(~held) > 0.1
    assert np.mean(~held & ~trained) <= 0.25 and trained.mean() > 0.45


def test_sure_links_teach_purer_people(people):
    features, identities, cameras = people(150, cameras=3, shots=2, width=12, nuisance=2.2)
    state = adaptation.add_batch(adaptation.init(), features, cameras, tracks=np.arange(900) // 2)
    state, _ = adaptation.identify(state)
    least = tuning.TuningSettings(steps=1).for_ids().min_link
    usual, sure = (evaluate_identities(taught_people(state, x), identities) for x in (None, least))
    assert sure.precision > usual.precision + 0.05 and 0 < sure.recall < usual.recall
    assert len(set(taught_people(state, least))) < 450  # Tracks are still linked.


def test_a_second_tuning_holds_out_people_whom_the_first_never_saw(people):
    features, identities, cameras = people(300)
    state = adaptation.add_batch(adaptation.init(), features, cameras, identities)
    held = held_out(state, learned=identities % 6 > 0)
    assert set(identities[held]) == set(range(0, 300, 6))


@pytest.mark.skipif(not has_half_products(), reason="This CPU has no bfloat16 products")
@pytest.mark.parametrize("rows", [1, 5, 200])
def test_half_products_and_their_gradients_are_close(rng, rows):
    inputs = [jnp.asarray(rng.normal(size=shape), "float32") for shape in [(rows, 64), (32, 64)]]
    found, expected = (
        jax.jit(jax.value_and_grad(lambda a, b, f=f: jnp.sum(f(a, b.T) ** 2), (0, 1)))(*inputs)
        for f in (half_product, jnp.matmul)
    )
    for ours, exact in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert np.linalg.norm(ours - exact) < 0.01 * np.linalg.norm(exact)


def test_from_pixels_the_whole_network_learns(weights, rng):
    tail = Tail((56, 28), first_block=0)
    learning = tail.learning(weights)
    assert set(learning) == set(weights)
    lesson = tuning.Lesson(
        np.eye(5 * dinov2.WIDTH, 8, dtype="f"), np.arange(4), np.ones((4, 1), "f")
    )
    pixels = rng.integers(256, size=(4, 56 * 28 * 3), dtype=np.uint8)
    state = tuning.init(learning, rng.normal(size=(4, 8)))
    step = jax.jit(tuning.step, static_argnames="network")
    state, loss = step(state, jax.random.key(0), pixels, np.arange(4), lesson, 1e-4, network=tail)
    name = "embeddings.patch_embeddings.projection.weight"
    assert np.isfinite(loss)
    assert np.abs(state.weights[name] - weights[name]).max() > 5e-5


def test_half_of_the_pictures_lose_one_rectangle():
    keys, white = jax.random.split(jax.random.key(0), 400), np.full((100, 50, 3), 255, np.uint8)
    images = np.asarray(jax.jit(jax.vmap(_erased, (0, None)))(keys, white))
    hidden = images[..., 0] < 255
    np.testing.assert_allclose(np.unique(images[hidden], axis=0), [[124, 116, 104]], atol=0.5)
    heights, widths = hidden.any(axis=2).mean(axis=1), hidden.any(axis=1).mean(axis=1)
    np.testing.assert_allclose(hidden.mean(axis=(1, 2)), heights * widths)
    assert np.mean(heights > 0) == pytest.approx(0.5, abs=0.07)
    ranges = [np.percentile(sides[sides > 0], [0, 100]) for sides in (heights, widths)]
    np.testing.assert_allclose(ranges, [[0.15, 0.55], [0.3, 1]], atol=0.03)


@pytest.mark.parametrize(("given", "expected"), [(None, [5e-5, 2e-4]), (0.0, [0, 0])])
def test_the_whole_network_learns_more_slowly_unless_a_rate_is_given(given, expected):
    settings = tuning.TuningSettings(steps=1, learning_rate=given)
    assert [settings.with_rate(first).learning_rate for first in (0, 8)] == expected


def test_a_step_descends_the_loss_that_it_is_given():
    inputs, targets = jnp.array([[1.0, 2.0], [-1.0, -2.0]]), jnp.array([[0.8, -0.6], [-0.8, 0.6]])
    lesson = core.Lesson(head=jnp.eye(2), people=jnp.arange(2), seen_by=jnp.ones((2, 1)))

    def network(weights, key, inputs):
        return inputs @ weights

    def distance(embedded, own, centres, lesson):
        return jnp.sum((embedded - targets) ** 2)

    step = jax.jit(functools.partial(core.step, network=network, loss=distance))
    state = core.init(jnp.eye(2), inputs)
    for _ in range(60):
        state, loss = step(state, jax.random.key(0), inputs, jnp.arange(2), lesson, 0.05)
    assert loss < 0.01
