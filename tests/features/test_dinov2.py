import json
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from tma_jax import InputError
from tma_jax.data import draw_scene
from tma_jax.features import describe_images, dinov2
from tma_jax.numerics.half import has_half_products
from tma_jax.numerics.proximal import unit_length


def test_outputs_equal_those_of_transformers(weights):
    """The file comes from experiments/dinov2_reference.py."""
    reference = np.load(Path(__file__).with_name("dinov2_reference.npz"))
    found = dinov2.stripes(weights, reference["images"])[..., ::16]
    np.testing.assert_allclose(found, reference["stripes"], atol=2e-3)


@pytest.mark.skipif(not has_half_products(), reason="This CPU has no bfloat16 products")
def test_only_an_accelerator_rounds_to_bfloat16(weights, monkeypatch):
    images = np.stack(draw_scene(1).images)[:, :112, :42]
    exact = np.asarray(dinov2.dinov2(images, 8))
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    error = np.linalg.norm(dinov2.dinov2(images, 8) - exact) / np.linalg.norm(exact)
    assert 1e-4 < error < 0.02


def test_a_model_remembers_its_features(weights, tma, tmp_path):
    draw_scene(8).save(tmp_path / "crops")
    flags = ["--data", tmp_path / "crops", "--features", "lomo+dinov2", "--nocalibrate"]
    tma("fit", *flags, "--out", tmp_path / "model")
    sides = ["--query", tmp_path / "crops/cam_a", "--gallery", tmp_path / "crops/cam_b"]
    measured = json.loads(tma("evaluate", "--model", tmp_path / "model", *sides, "--json"))
    assert measured["rank1"] == 100


def test_what_is_missing_is_explained(tmp_path, monkeypatch):
    load = dinov2.load_weights.__wrapped__
    monkeypatch.setenv("TMA_DINOV2", str(tmp_path))
    with pytest.raises(InputError, match=r"huggingface\.co/facebook/dinov2-small.*TMA_DINOV2"):
        load()
    (tmp_path / "model.safetensors").write_bytes(b"other")
    with pytest.raises(InputError, match="download it again"):
        load()
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(InputError, match=r"\[dinov2\]"):
        load()


def test_a_damaged_download_is_named_by_its_blob(tmp_path, monkeypatch):
    (tmp_path / "blob").write_bytes(b"other")
    (link := tmp_path / "model.safetensors").symlink_to(tmp_path / "blob")
    monkeypatch.delenv("TMA_DINOV2", raising=False)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: str(link))
    with pytest.raises(InputError, match=r"blob is not the model.*Delete it"):
        dinov2.load_weights.__wrapped__()


@pytest.mark.parametrize("name", ["dinov2_square", "dinov2_wide"])
def test_other_shapes_tell_people_apart(weights, name):
    found = describe_images(draw_scene(8).images, name)
    found -= np.tile([found[::2].mean(axis=0), found[1::2].mean(axis=0)], (8, 1))
    assert found.shape == (16, 9216)
    cosines = unit_length(found[::2]) @ unit_length(found[1::2]).T
    assert np.mean(cosines.argmax(axis=1) == np.arange(8)) > 0.7
