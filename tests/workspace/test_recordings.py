"""A recording counts once, whatever comes with it, and what the user said of it carries over."""

import shlex
import shutil

import numpy as np
import pytest

from tests.workspace.made_site import table
from tma_jax import InputError, open_workspace
from tma_jax.video.footage import draw_footage
from tma_jax.video.overlaps import covering_paths
from tma_jax.workspace.outputs.writing import next_command

FOOTAGE, TIDY = draw_footage(), draw_footage(tidy=True)
START = "2026-12-23 04:26:40"


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    """Two trackers' files of one video, its first half, and a workspace of the untidy tracker."""
    folder = tmp_path_factory.mktemp("film")
    TIDY._replace(boxes=TIDY.boxes + np.array([0, 100, 1, 1, 0, 0])).save(folder / "other.mp4")
    FOOTAGE.save(folder / "gate.mp4")
    early = TIDY.boxes[:, 0] <= 60
    TIDY._replace(frames=TIDY.frames[:60], boxes=TIDY.boxes[early]).save(folder / "half.mp4")
    deliver(folder, start=START).identify(folder / "ids.csv", visit_gap="3s")
    return folder


@pytest.fixture
def site(film, tmp_path):
    return shutil.copytree(film, tmp_path / "site")


def deliver(site, boxes="gate.txt", video="gate.mp4", work="work", camera="gate", **settings):
    workspace = open_workspace(site / work)
    workspace.add_video(site / video, site / boxes, camera=camera, **settings)
    return workspace


def counts(workspace, site):
    workspace.identify(site / "ids.csv", visit_gap="3s")
    return len(table(site / "ids.people.csv")), len(table(site / "ids.visits.csv"))


def id_of(workspace, track):
    return next(one.identity for one in workspace.identify() if one.track == str(track))


def test_another_trackers_file_replaces_the_tracks_and_inherits_what_was_said(site):
    workspace = open_workspace(site / "work")
    ann, second, erased, merged, sign = (id_of(workspace, n) for n in (1, 2, 3, 7, 9))
    workspace.name(ann, "Ann")
    workspace.erase(erased)
    workspace.merge(second, merged)
    workspace.dismiss(sign)
    tracks = deliver(site, "other.txt").identify()
    by_track = {int(one.track) - 100: one for one in tracks}
    assert by_track.keys() == set(range(1, 25)) - {3, 15}
    assert {n for n, one in by_track.items() if one.name} == {1, 13}
    assert (by_track[1].identity, by_track[2].identity, by_track[7].identity) == (
        ann,
        second,
        second,
    )
    assert {n for n, one in by_track.items() if one.status == "dismissed"} == {9, 21}
    assert by_track[1].start_date == START and {one.delivery for one in tracks} == {"gate.mp4"}
    assert counts(workspace, site)[0] == 9
    assert not {"3", "15", "26"} & {one.track for one in deliver(site).identify()}
    held = workspace.holdings()
    assert len(list(site.glob("work/live/*/*"))) == len({image.digest for image in held.images})


@pytest.mark.parametrize("flags", [{}, {"fps": 9}, {"camera": "door"}])
def test_corrected_flags_give_the_counts_of_one_delivery(site, flags):
    workspace = deliver(site, **flags)
    assert counts(workspace, site) == (12, 24)
    assert {(one.camera, one.start_date[:16]) for one in workspace.identify()} == {
        (flags.get("camera", "gate"), START[:16])
    }


def test_a_longer_file_is_the_same_recording_and_a_shorter_one_loses_nothing(site):
    workspace = deliver(site, "half.txt", "half.mp4", "new")
    assert counts(workspace, site) == (12, 12)
    workspace.erase(id_of(workspace, 3))
    assert counts(deliver(site, work="new"), site) == (11, 22)
    assert counts(deliver(site, "half.txt", "half.mp4", "new"), site) == (11, 22)


def test_a_model_that_saw_the_replaced_crops_goes_with_an_erasure(site):
    assert open_workspace(site / "work").model()
    workspace = deliver(site, "other.txt")
    workspace.erase(id_of(workspace, 112))
    assert not list(site.glob("work/models/*"))


def test_one_command_brings_the_outputs_up_to_date_and_names_the_stale_ones(site, tma):
    at, workspace = ("--workspace", site / "work"), open_workspace(site / "work")
    assert "stale" not in tma("identify", *at, "--out", site / "a.csv", "--render", site / "a.mp4")
    workspace.merge(gone := id_of(workspace, 7), id_of(workspace, 2))
    printed = tma("identify", *at, "--out", site / "a.csv")
    stale = next(line for line in printed.splitlines() if "stale" in line)
    assert "a.mp4" in stale and "ids.gate.txt" in stale and "a.gate.txt" not in stale
    assert "11 people, 10 of them returning" in printed  # by the remembered gap of 3 seconds
    written = np.loadtxt(site / "a.gate.txt", delimiter=",")[:, 1]
    assert int(gone.removeprefix("person_")) not in written
    _, *words = shlex.split(next_command(workspace.holdings()))
    assert "a.mp4" not in tma(*words).split("stale")[1]
    (site / "gate.mp4").write_bytes((site / "half.mp4").read_bytes()[:-9000][::-1])
    assert "gate.mp4" in tma(*words, fails=True)


def test_no_output_replaces_the_boxes_or_the_database_from_python(site):
    shutil.copy(site / "other.txt", boxes := site / "boxes.csv")
    deliver(site, "boxes.csv")
    (site / "link.csv").symlink_to(boxes)
    for out in ("boxes.csv", "link.csv", "work/workspace.sqlite", "work/models/0001.npz"):
        with pytest.raises(InputError, match=r"overwrite the input|belongs to a workspace"):
            open_workspace(site / "work").identify(site / out)
    assert boxes.read_bytes() == (site / "other.txt").read_bytes()
    assert open_workspace(site / "work").identify(site / "work/ids.csv")


def test_a_box_is_covered_by_the_path_that_lies_on_it_best():
    def path(frames, left):
        return np.array([[frame, left + frame, 0, 10, 20] for frame in frames], float)

    boxes = np.vstack([path([0, 2, 30, 60, 61], 1), path([2], 50)])
    covering = covering_paths(boxes, [path([0, 4, 60], 3), path([1, 3], 0)])
    assert covering.tolist() == [0, 1, -1, 0, -1, -1]
