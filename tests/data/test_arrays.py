from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from tests.data.tensors import Tensor
from tma_jax.data.samples import checked_features, text_column
from tma_jax.data.times import read_time
from tma_jax.errors import InputError
from tma_jax.files import is_on_a_network, user_path
from tma_jax.video.detections import read_detections

ROWS = np.array([[8, 16, 32, 64], [2, 4, 12, 24]], np.float32)
FORMS = {
    "list": np.ndarray.tolist,
    "bfloat16": lambda rows: rows.astype(jnp.bfloat16),
    "float8": lambda rows: rows.astype(jnp.float8_e4m3fn),
    "JAX": lambda rows: jnp.asarray(rows, jnp.bfloat16),
    "tensor": Tensor,
    "bfloat16 tensor": lambda rows: Tensor(rows.astype(jnp.bfloat16)),
    "list of tensors": lambda rows: [Tensor(row) for row in rows],
    "pandas' own types": lambda rows: pd.DataFrame(rows).convert_dtypes(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_features_boxes_labels_and_times_are_read_from_any_library(form):
    features = checked_features(form(ROWS))
    assert features.dtype == np.float32 and np.array_equal(features, ROWS)
    found = read_detections(form(ROWS), form(ROWS[:, 0]), (100, 100))
    assert np.array_equal(found.corners, ROWS) and found.tracks.tolist() == [8, 2]
    assert text_column(form(ROWS[:, 0]), 2, "identity").tolist() == ["8", "2"]
    assert read_time(form(ROWS[0, :1])) == 8


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([[1, 2], [3]], "cannot be read as an array"),
        (ROWS * 1j, "numbers, not of complex"),
        ({"embedding": ROWS}, "expected an array of numbers"),
        (np.ma.masked_equal(ROWS, 4), "NaN or infinity in rows 1 "),
    ],
)
def test_what_is_no_array_of_numbers_is_refused(values, cause):
    with pytest.raises(InputError, match=cause):
        checked_features(values)


def test_paths_are_read_as_a_shell_would(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert user_path("~/ids.csv") == user_path(Path("~/ids.csv")) == tmp_path / "ids.csv"
    assert user_path("~draft.csv") == Path("~draft.csv")
    with pytest.raises(InputError, match="not NoneType"):
        user_path(None)


@pytest.mark.parametrize(
    "kind", ["gpfs", "beegfs", "fuse.glusterfs", "fuse.rclone", "fuse.s3fs", "9p", "fuse.ceph-fuse"]
)
def test_network_file_systems_are_known(tmp_path, kind):
    (mounts := tmp_path / "mounts").write_text(f"a / ext4\nb /far {kind}\nc /far/disk fuseblk\n")
    assert is_on_a_network(Path("/far/work"), mounts)
    assert not is_on_a_network(Path("/far/disk/work"), mounts)
