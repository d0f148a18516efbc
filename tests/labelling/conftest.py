import pytest

from experiments.browser import neutral_copy
from tma_jax.data import read_samples


@pytest.fixture
def truth(crops, tmp_path):
    """Puts unlabelled crops in tmp_path/site/images, and gives each name's identity."""
    return neutral_copy(read_samples(crops), tmp_path / "site" / "images")


@pytest.fixture
def images(truth, tmp_path):
    return tmp_path / "site" / "images"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "site" / "workspace"
