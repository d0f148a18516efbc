"""From a video and a tracker's boxes to IDs, visits and a rendered video, as a user runs it."""

import shutil

import av
import numpy as np
import pytest
from PIL import Image

from experiments.persistent_ids.mot_scores import mot_scores
from tests.workspace.made_site import all_bytes, table
from tma_jax import open_workspace
from tma_jax.cli.main import main
from tma_jax.data import read_samples
from tma_jax.video.footage import draw_footage
from tma_jax.workspace.outputs.rendering import colour

FOOTAGE, TRUTH = draw_footage(), draw_footage(tidy=True)
START = "--start", "2026-12-23 04:26:40"


def video_flags(folder):
    return "--video", folder / "gate.mp4", "--boxes", folder / "gate.txt", "--camera", "gate"


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    """The video, and what one command makes of it. Tests must not change it."""
    folder = tmp_path_factory.mktemp("film")
    FOOTAGE.save(folder / "gate.mp4")
    flags = *video_flags(folder), *START, "--visit_gap", "3s", "--render", folder / "ids.mp4"
    places = "--workspace", folder / "work", "--out", folder / "ids.csv"
    assert not main(["identify", *map(str, (*flags, *places))])
    return folder


@pytest.fixture
def site(film, tmp_path):
    return shutil.copytree(film, tmp_path / "site")


@pytest.fixture
def crop(tma, film, tmp_path):
    def run(*lines, flags=(), video=film / "gate.mp4", **options):
        (tmp_path / "boxes.txt").write_text("\n".join([(film / "gate.txt").read_text(), *lines]))
        files = "--video", video, "--boxes", tmp_path / "boxes.txt", "--out", tmp_path / "day"
        return tma("crops", *files, "--camera", "gate", *flags, **options)

    return run


def frames_of(video):
    with av.open(video) as file:
        return [frame.to_ndarray(format="rgb24").astype(int) for frame in file.decode(video=0)]


def identity_of(rows, track, part=0):
    own = [row for row in rows if row["track"] == str(track)]
    return sorted(own, key=lambda row: float(row["start"]))[part]["identity"]


def test_one_command_gives_what_two_give(film, crop, tma, tmp_path):
    crop(flags=START)
    places = "--workspace", tmp_path / "work", "--out", tmp_path / "ids.csv", "--visit_gap", "3s"
    printed = tma("identify", "--data", tmp_path / "day", *places)
    assert "12 people, 12 of them returning, in 24 visits" in printed
    for name in ("ids.csv", "ids.visits.csv", "ids.people.csv", "ids.gate.txt"):
        assert (tmp_path / name).read_text().replace(",day", ",gate.mp4") == (
            film / name
        ).read_text()
    assert not list((film / "work/incoming").iterdir())


def test_the_trackers_file_comes_back_whole_with_the_right_people(film):
    before, after = (np.loadtxt(film / x, delimiter=",") for x in ("gate.txt", "ids.gate.txt"))
    np.testing.assert_array_equal(np.delete(after, 1, 1), np.delete(before, 1, 1))
    assert len(np.unique(after[:, :2], axis=0)) == len(after)
    truth = np.c_[TRUTH.boxes[:, 0], TRUTH.identities, TRUTH.boxes[:, 2:]]
    people = FOOTAGE.identities >= 0
    assert mot_scores(truth, before[people])["idf1"] < 55
    assert mot_scores(truth, after[people])["idf1"] > 95
    assert Image.open(film / "ids.png").height > 300


def test_switches_are_cut_and_pieces_and_duplicates_are_joined(film):
    rows = table(film / "ids.csv")
    assert identity_of(rows, 5) == identity_of(rows, 6, -1) == identity_of(rows, 17)
    assert identity_of(rows, 6) == identity_of(rows, 5, -1) != identity_of(rows, 5)
    assert identity_of(rows, 11) == identity_of(rows, 25)
    assert identity_of(rows, 15) == identity_of(rows, 26)


def test_a_sign_and_a_fragment_keep_their_rows_and_are_not_counted_until_named(site):
    rows = table(site / "ids.csv")
    statuses = {row["track"]: row["status"] for row in rows}
    assert (statuses["27"], statuses["28"]) == ("fragment", "object")
    assert len(table(site / "ids.people.csv")) == 12
    workspace = open_workspace(site / "work")
    workspace.name(identity_of(rows, 28), "Guard")
    workspace.identify(site / "ids.csv")
    assert len(table(site / "ids.people.csv")) == 13


def test_visits_have_their_times_and_the_gap_says_what_separates_them(site):
    first = identity_of(table(site / "ids.csv"), 1)
    visits = [
        list(row.values())[2:6]
        for row in table(site / "ids.visits.csv")
        if row["identity"] == first
    ]
    assert visits == [
        ["gate", "2026-12-23 04:26:40", "2026-12-23 04:26:41", "1.9"],
        ["gate", "2026-12-23 04:26:46", "2026-12-23 04:26:47", "1.9"],
    ]
    report = (site / "ids.html").read_text()
    assert report.index("12 people, 12 of them returning, in 24 visits") < report.index("<dl>")
    assert report[: report.index("<dl>")].count('class="lane"') == 12
    open_workspace(site / "work").identify(site / "ids.csv")
    assert len(table(site / "ids.visits.csv")) == 24  # The gap is remembered.
    open_workspace(site / "work").identify(site / "ids.csv", visit_gap="30m")
    assert [row["seconds"] for row in table(site / "ids.visits.csv")] == ["7.9"] * 12


def edge(frames, frame, track):
    """The colour halfway down the left side of a box."""
    (box,) = FOOTAGE.boxes[(FOOTAGE.boxes[:, 0] == frame) & (FOOTAGE.boxes[:, 1] == track)]
    return frames[frame - 1][box[3] + 60 : box[3] + 72, box[2]].mean(axis=0)


def test_the_rendered_video_gives_a_person_one_colour_and_plays_in_a_browser(film):
    with av.open(film / "ids.mp4") as file:
        stream = file.streams.video[0]
        assert (stream.codec_context.name, stream.pix_fmt, stream.frames) == (
            "h264",
            "yuv420p",
            120,
        )
        assert float(stream.duration * stream.time_base) == pytest.approx(12, abs=0.11)
    frames, rows = frames_of(film / "ids.mp4"), table(film / "ids.csv")
    for frame, track in [(10, 2), (70, 14), (10, 3)]:
        # The codec blurs a thin line's colour, so the nearest of all IDs' colours counts.
        errors = {n: np.linalg.norm(edge(frames, frame, track) - colour(n)) for n in range(1, 7)}
        assert f"person_{min(errors, key=errors.get)}" == identity_of(rows, track)


def test_an_erased_person_leaves_the_workspace_the_boxes_and_the_video(site, tma):
    at, rows = ("--workspace", site / "work"), table(site / "ids.csv")
    crops, second_half = len(list(site.glob("work/live/*/*"))), identity_of(rows, 5, -1)
    said = tma("workspace", "erase", *at, "--person", second_half)
    assert "ids.mp4" in said and "ids.visits.csv" in said
    assert len(list(site.glob("work/live/*/*"))) < crops - 8
    flags = *video_flags(site), *START, "--render", site / "ids.mp4", "--out", site / "ids.csv"
    assert "(0 new)" in tma("identify", *at, *flags)
    written = np.loadtxt(site / "ids.gate.txt", delimiter=",")
    np.testing.assert_array_equal(
        written[:, [0, 2]], FOOTAGE.boxes[FOOTAGE.identities != 5][:, [0, 2]]
    )
    frames, plain = frames_of(site / "ids.mp4"), frames_of(site / "gate.mp4")
    assert np.abs(edge(frames, 25, 6) - edge(plain, 25, 6)).max() < 15
    assert np.abs(edge(frames, 25, 5) - edge(plain, 25, 5)).max() > 40


def test_erasing_deletes_the_preview_of_the_crops(crop, tmp_path):
    crop()
    workspace = open_workspace(tmp_path / "work")
    workspace.add(tmp_path / "day")
    assert (preview := tmp_path / "day/gate/preview.jpg").exists()
    assert all(file.exists() for file in workspace.erase("person_1").files)
    assert not preview.exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--render", "gate.mp4"], "would overwrite the input gate.mp4"),
        (["--render", "ids.avi"], ".mp4 file"),
        (["--visit_gap", "soon"], "--visit_gap takes a time"),
        (["--data", "."], "takes the place of --data"),
        (["--boxes", "missing.txt"], "does not exist"),
        (["--boxes", "ids.gate.txt"], "would overwrite the input ids.gate.txt"),
        (["--start", "18:00:00"], "date and time"),
        (["--out", "work/workspace.sqlite"], "belongs to a workspace"),
        (["--camera", "a/b"], "no slash"),
    ],
)
def test_a_mistake_in_the_command_changes_nothing(site, tma, monkeypatch, flags, message):
    monkeypatch.chdir(site)
    before, places = all_bytes(site), ("--workspace", "work", "--out", "ids.csv")
    assert message in tma("identify", *video_flags(site), *places, *flags, fails=True)
    assert "goes with --video" in tma("identify", *places, "--fps", "5", fails=True)
    assert all_bytes(site) == before


def test_a_video_and_its_frames_give_the_same_crops(crop, film, tmp_path):
    (tmp_path / "frames").mkdir()
    for number, frame in enumerate(FOOTAGE.frames):
        frame.save(tmp_path / "frames" / f"frame{number}.png")
    found = []
    for video in (film / "gate.mp4", tmp_path / "frames"):
        assert f"{len(FOOTAGE.boxes)} boxes, 28 tracks" in crop(video=video, flags=("--fps", 10))
        samples = read_samples(tmp_path / "day")
        found.append(
            {
                n: np.array(Image.open(x), int)
                for n, x in zip(samples.names, samples.paths, strict=True)
            }
        )
        shutil.rmtree(tmp_path / "day")
    shared = found[0].keys() & found[1].keys()  # Rounded timestamps may shift a look by a frame.
    assert len(shared) > 0.7 * len(found[0])
    assert np.mean([np.abs(found[0][name] - found[1][name]).mean() for name in shared]) < 6
    assert samples.times[samples.tracks == "7"][0] == 21
    assert samples.boxes[0].tolist() == [-4, 10, 48, 128]


def test_a_start_dates_the_crops_and_fps_sets_their_pace(crop, tmp_path):
    crop(flags=("--start", "2026-12-23T05:26:40+01:00", "--fps", 2))
    samples = read_samples(tmp_path / "day")
    times = samples.times - 1_798_000_000
    assert (times.min(), times.max()) == pytest.approx((0, 59.5))
    assert np.isfinite(samples.boxes).all() and "skipped" not in samples.summary()


@pytest.mark.parametrize(
    ("line", "times", "message"),
    [
        ("121,3,5,5,20,40", 1, "has no frame 121; its last is 120"),
        ("1,1,5,5,20,40", 9, "line 1: this track has another box in this frame"),
        ("1,30,5,5,20", 300, f"line {len(FOOTAGE.boxes) + 1}: expected frame, track"),
    ],
)
def test_bad_boxes_are_named_and_nothing_is_written(crop, tmp_path, line, times, message):
    assert message in crop(*[line] * times, fails=True)
    assert not list(tmp_path.glob("day/*"))


def test_a_box_outside_the_frame_is_left_out_and_crops_are_never_overwritten(crop, tmp_path):
    (left := tmp_path / "day/.gate.partial/7").mkdir(parents=True)
    assert f"{len(FOOTAGE.boxes) + 1} boxes, 28 tracks" in crop("1,30,900,5,20,40")
    assert not left.parent.exists()
    assert "holds tracks already" in crop(fails=True)
