import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from experiments.performance import references
from tma_jax.data import draw_scene, read_samples
from tma_jax.data.images import open_image, resized
from tma_jax.features import describe_images, extractors, sample_features
from tma_jax.features.cache import extracted
from tma_jax.files import content_digest
from tma_jax.progress import silent


def test_lomo_equals_the_numpy_version():
    images = draw_scene(3, time=0.5).images
    found = describe_images(images, "lomo_plain")
    assert found.shape == (6, 26_960)
    # A pixel on the edge of a bin may fall either way in float32.
    distances = np.linalg.norm(found - [references.lomo_plain(x) for x in images], axis=1)
    assert distances.max() < 0.04
    assert np.linalg.norm(found[0] - found[1]) > 0.5


@pytest.mark.parametrize("value", [0, 128, 255])
def test_a_flat_image_is_finite(value):
    assert np.isfinite(describe_images([np.full((30, 7, 3), value, np.uint8)])).all()


def test_the_cache_goes_by_content_and_settings(tmp_path, monkeypatch):
    scene = draw_scene(2, seed=7)
    scene.save(tmp_path / "one")
    first = sample_features(read_samples(tmp_path / "one"))
    expected = describe_images(scene.images[[0, 2, 1, 3]])
    np.testing.assert_allclose(first, expected, atol=1e-6)
    computed, original = [], extractors.Extractor.start

    def counting(self, pixels):
        computed.extend(pixels)
        return original(self, pixels)

    monkeypatch.setattr(extractors.Extractor, "start", counting)
    samples = read_samples(shutil.copytree(tmp_path / "one", tmp_path / "two"))
    sample_features(samples)
    assert not computed
    Image.new("RGB", (48, 128), "teal").save(samples.paths[0])
    Path(first.files[1, 0]).write_bytes(b"cut short")
    np.testing.assert_allclose(sample_features(samples)[1:], expected[1:], atol=1e-6)
    assert len(computed) == 2
    sample_features(samples, "lomo_plain")
    assert len(computed) == 6


def test_pictures_are_read_before_the_last_batch_is_awaited(crops):
    paths, events = read_samples(crops).paths[:40], []

    class Pending:
        def __init__(self, pixels):
            self.rows = pixels.mean(axis=(1, 2))
            events.append("started")

        def __array__(self, dtype=None, copy=None):
            events.append("awaited")
            return self.rows

    extractor = extractors.Extractor((8, 4), 3, Pending, "mean colour")
    rows = extracted("pending", extractor, paths, list(map(content_digest, paths)), silent)
    assert events == ["started", "started", "awaited", "started", "awaited", "awaited"]
    expected = [resized(open_image(path), (8, 4)).mean(axis=(0, 1)) for path in paths]
    np.testing.assert_allclose(rows, expected, rtol=1e-6)
