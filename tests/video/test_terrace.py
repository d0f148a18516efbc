"""The README's figures on two minutes of real video, through the command. It needs TMA_DATA."""

import pytest

from experiments.persistent_ids.mot_scores import mot_scores, read_rows
from tests.workspace.made_site import table
from tma_jax.cli.main import main


@pytest.mark.parametrize(("boxes", "least"), [("bytetrack.txt", 92), ("truth.txt", 98)])
def test_nine_people_who_cross_and_return(benchmark_data, tmp_path, boxes, least):
    if not (terrace := benchmark_data / "terrace").is_dir():
        pytest.skip("TMA_DATA has no terrace")
    source = f"--video={terrace / 'video.mp4'}", f"--boxes={terrace / boxes}", "--camera=cam"
    places = f"--workspace={tmp_path / 'work'}", f"--out={tmp_path / 'ids.csv'}"
    assert not main(["identify", *source, *places])
    scores = mot_scores(read_rows(terrace / "truth.txt"), read_rows(tmp_path / "ids.cam.txt"))
    assert scores["idf1"] >= least and 8 <= len(table(tmp_path / "ids.people.csv")) <= 11
