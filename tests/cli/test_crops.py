"""What trackers and cameras write gives the same crops as clean MOT text, or a message."""

import itertools
import unicodedata

import av
import numpy as np
import pytest
from PIL import Image

from tma_jax import InputError
from tma_jax.cli.main import main
from tma_jax.data import read_samples
from tma_jax.data.crop_folders import read_clock
from tma_jax.video.boxes import read_boxes
from tma_jax.video.first_stage import seen
from tma_jax.video.footage import draw_footage

WIDTH, HEIGHT, FRAMES = 320, 160, 12
# Frame, track, left, top, width and height.
BOXES = [
    (frame, track, 100 * track - 92 + 2 * frame, 20, 40, 120)
    for frame in range(2, FRAMES + 1)
    for track in (1, 2, 3)
]


def picture(frame):
    """Red tells the frame, and green and blue the place."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    return Image.fromarray(np.dstack([0 * x + 20 * frame, x * 0.75, y * 1.5]).astype(np.uint8))


def text(rows, header=None):
    return "\n".join(",".join(map(str, row)) for row in [*[[header]] * bool(header), *rows])


def write_video(file, codec="mjpeg", damaged=None, pause=0, **tags):
    with av.open(file, "w") as video:
        video.metadata.update(tags)
        pixels = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream = video.add_stream(codec, 10, width=WIDTH, height=HEIGHT, pix_fmt=pixels)
        stream.bit_rate = 4_000_000
        stream.codec_context.max_b_frames = 0 if codec == "mjpeg" else 2
        images = [av.VideoFrame.from_image(picture(n)) for n in range(1, FRAMES + 1)]
        for place, image in enumerate(images):
            image.pts = place + 10 * pause * (place >= 6)
        for packet in itertools.chain.from_iterable(map(stream.encode, [*images, None])):
            if packet.pts + 1 == damaged:
                packet.update(bytes(packet.size))
            video.mux(packet)
    return file


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "gate.avi")


@pytest.fixture
def crop(video, tmp_path, capsys, monkeypatch):
    """Runs `tma crops` on every frame, and returns what it says on standard error."""
    monkeypatch.setattr(seen, "LOOKS_PER_SECOND", 1000)
    runs = itertools.count()

    def run(boxes, *flags, video=video, fails=False):
        if isinstance(boxes, str):
            (tmp_path / "b.txt").write_text(boxes)
            boxes = tmp_path / "b.txt"
        run.day = tmp_path / f"day{next(runs)}"
        words = ["--video", video, "--boxes", boxes, "--out", run.day, "--frames_per_track", 20]
        status = main(["crops", "--camera", "gate", *map(str, [*words, *flags])])
        said = capsys.readouterr().err
        assert bool(status) == fails, said
        return said

    return run


def assert_crops(day, boxes=BOXES):
    files = {file.relative_to(day / "gate").as_posix() for file in day.glob("gate/*/*")}
    assert files == {f"{track}/{frame:06d}.jpg" for frame, track, *_ in boxes}
    for frame, track, left, top, width, height in boxes:
        found = np.asarray(Image.open(day / f"gate/{track}/{frame:06d}.jpg"), int)
        expected = np.asarray(picture(frame))[top : top + height, left : left + width]
        assert np.abs(found - expected).mean() < 3


def test_clean_boxes_raise_no_doubt_and_get_a_preview(crop):
    said = crop(text(BOXES))
    assert said.count("\n") == 1 and "frame 1 is the video's first frame; --first_frame" in said
    assert_crops(crop.day)
    preview = np.asarray(Image.open(crop.day / "gate/preview.jpg"), int)
    drawn = np.abs(preview - np.asarray(picture(FRAMES))).mean(axis=2)[80] > 30
    assert drawn[[32, 72, 132, 232]].all() and not drawn[[10, 52, 100]].any()
    samples = read_samples(crop.day)
    assert len(samples) == len(BOXES) and "skipped" not in samples.summary()


def test_three_frames_a_second_are_cropped(crop, monkeypatch):
    monkeypatch.undo()
    crop(text(BOXES))
    assert_crops(crop.day, [box for box in BOXES if box[0] in (2, 5, 8, 11)])


def supervision(frame_column="frame_index"):
    rows = [(x, y, x + w, y + h, 0, 0.9, t, "person", f) for f, t, x, y, w, h in BOXES]
    names = "x_min,y_min,x_max,y_max,class_id,confidence,tracker_id,class_name"
    return text(rows, f"{names},{frame_column}")


@pytest.mark.parametrize(
    "boxes",
    [
        supervision(),
        supervision().replace("person", "a\tb;c", 1),
        text(
            [(f, t, x + w / 2, y + h / 2, w, h) for f, t, x, y, w, h in BOXES], "frame,id,cx,cy,w,h"
        ),
        text([(f, t, x / WIDTH, y / HEIGHT, w / WIDTH, h / HEIGHT) for f, t, x, y, w, h in BOXES]),
        text(BOXES, "image,person,bb_left,bb_top,bb_width,bb_height"),
        text(
            [(f, t, x + w / 2, y + h / 2, w, h, x, y, x + w, y + h) for f, t, x, y, w, h in BOXES],
            "frame,id,x,y,w,h,x1,y1,x2,y2",
        ),
        text(
            [(f, t, x + w / 2, y + h / 2, x, y, x + w, y + h) for f, t, x, y, w, h in BOXES],
            "frame,id,x,y,x1,y1,x2,y2",
        ),
        text(
            [(f, t, WIDTH, HEIGHT, x, y, x + w, y + h) for f, t, x, y, w, h in BOXES],
            "frame,id,width,height,xmin,ymin,xmax,ymax",
        ),
        text([(f, t, x, y, x + w, y + h) for f, t, x, y, w, h in BOXES], "frame,id,x0,y0,x1,y1"),
        text([(n, *box) for n, box in enumerate(BOXES)], ",frame,id,x,y,w,h").replace(",", "\t"),
        text(
            [(f, t, 3.5, 7.1, x + w / 2, y + h / 2, w, h) for f, t, x, y, w, h in BOXES],
            "frame,id,x,y,cx,cy,w,h",
        ),
    ],
)
def test_tables(crop, boxes):
    crop(boxes)
    assert_crops(crop.day)


def test_a_table_without_frames_is_refused(crop):
    assert "no column 'frame'" in crop(supervision("seconds"), fails=True)
    assert "no column 'frame'" in crop(text(BOXES, "time,id,x,y,w,h"), fails=True)


def test_two_sets_of_box_columns_that_are_equally_good_are_named(crop):
    header = "frame,id,left,top,right,bottom,x1,y1,x2,y2"
    assert "'left' and 'x1'" in crop(text([box + box[2:] for box in BOXES], header), fails=True)


def test_a_table_with_two_cameras(crop):
    rows = [(1, t, f, *box, -1, -1) for f, t, *box in BOXES]
    other = [(2, 9, 2, 5, 5, 20, 40, -1, -1)]
    header = "camera_id obj_id frame_id xmin ymin width height xworld yworld"
    both = text(rows + other, header).replace(",", " ")
    said = crop(both, fails=True)
    assert "'camera_id' holds the cameras 1, 2" in said and "--box_camera" in said
    assert "cameras 1, 2" in crop(both, "--box_camera", 3, fails=True)
    crop(both, "--box_camera", 1)
    assert_crops(crop.day)
    assert "give it a header" in crop(text(rows + other), fails=True)


@pytest.mark.parametrize(
    ("row", "note"),
    [
        ((5, 9, "nan", 20, 40, 120), "line 34: expected frame, track and box"),
        ((5, 9, 10, 20, "inf", 120), "found 'inf'"),
        ((5, 9, 10, 2), "found too few"),
        ((5, 9, 50, 140, -40, -120), "without area or outside the 320x160 frame"),
    ],
)
def test_a_bad_box_costs_only_itself(crop, row, note):
    assert note in crop(text([*BOXES, row]))
    assert_crops(crop.day)


def test_a_track_with_two_boxes_in_one_frame_loses_only_those(crop):
    assert "line 1: this track has another box" in crop(text([*BOXES, (2, 1, 5, 5, 20, 40)]))
    assert_crops(crop.day, BOXES[1:])


def test_track_numbers_that_fill_64_bits(crop):
    rows = [(f, 2**64 - 1 - t, *box) for f, t, *box in BOXES]
    crop(text([*rows, (2, 2**64 - 1, 5, 5, 20, 40)]))
    assert_crops(crop.day, rows)
    assert np.isfinite(read_samples(crop.day).boxes).all()
    rounded = text([(f, f"1.2345{t}E+12", *box) for f, t, *box in BOXES])
    assert "has been rounded" in crop(rounded, fails=True)


def test_cvats_labels_say_which_class_is_a_person(crop, tmp_path):
    car = (2, 8, 5, 5, 60, 120)
    (tmp_path / "labels.txt").write_text("car\ndog\nperson\n")
    export = text([*((*box, 1, 3, 1.0) for box in BOXES), (*car, 1, 1, 1.0)])
    assert "Left out 1 box " in crop(export)
    assert_crops(crop.day)
    for name in ("car", 1):
        crop(export, "--classes", name)
        assert_crops(crop.day, [car])


def test_classes_as_numpy_saves_them(crop, tmp_path):
    rows = [*((*box, 0.9, 0) for box in BOXES), (2, 8, 5, 5, 60, 120, 0.9, 10)]
    np.savetxt(tmp_path / "saved.txt", rows)
    crop(tmp_path / "saved.txt", "--classes", 0)
    assert_crops(crop.day)
    assert "classes: 0 (33 boxes), 10 (1 box)" in crop(tmp_path / "saved.txt")


@pytest.mark.parametrize("name", ["gate.avi", "gate.mkv", "gate.mp4"])
def test_a_recorder_that_paused(crop, tmp_path, name):
    video = write_video(tmp_path / name, "mpeg4", pause=600)
    assert "--frame_step" not in crop(text(BOXES), "--start", "2024:03:04 18:59:45", video=video)
    samples = read_samples(crop.day)
    seconds = samples.times[samples.tracks == "1"] - 1_709_578_785
    np.testing.assert_allclose(seconds[[0, 4, 5, 10]], [0.1, 0.5, 600.6, 601.1], atol=1e-3)


def test_there_is_a_clock_without_a_date_too(crop):
    for flags, seconds in [((), 1.1), (("--fps", 2), 5.5)]:
        crop(text([*BOXES[:3], (12, -1, 5, 5, 20, 40)]), *flags)
        clock = read_clock(crop.day / "gate")
        assert (clock.start, clock.seconds([1, 12]).tolist()) == (None, [0, seconds])
        assert read_samples(crop.day).times.tolist() == [2] * 3


def test_a_folder_without_a_rate_and_with_a_damaged_file(crop, tmp_path):
    (folder := tmp_path / "frames").mkdir()
    for number in range(1, FRAMES + 1):
        picture(number).save(folder / f"{number}.png")
    (folder / "5.png").write_bytes(b"")
    said = crop(text(BOXES), video=folder)
    assert "25 was assumed; --fps" in said and "cannot be decoded; the first is 5" in said
    assert_crops(crop.day, [box for box in BOXES if box[0] != 5])
    assert "needs --fps" in crop(text(BOXES), "--start", "2024-03-04", video=folder, fails=True)


def test_a_cameras_name_has_one_spelling(crop):
    as_on_a_mac = unicodedata.normalize("NFD", "Entrée")
    crop(text(BOXES), "--camera", as_on_a_mac)
    assert [folder.name for folder in crop.day.iterdir()] == ["Entrée"]
    (crop.day / "Entrée").rename(crop.day / as_on_a_mac)
    samples = read_samples(crop.day)
    assert set(samples.cameras) == {"Entrée"} and np.isfinite(samples.boxes).all()


def test_hidden_folders_beside_the_crops_are_left_alone(crop, tmp_path):
    (own := tmp_path / "day0/.settings/camera").mkdir(parents=True)
    crop(text(BOXES))
    assert own.is_dir()


def write_labels(folder, boxes=BOXES, confidence=""):
    folder.mkdir()
    for f, t, x, y, w, h in [*boxes, (3, "", 5, 5, 20, 40)]:
        place = (x + w / 2) / WIDTH, (y + h / 2) / HEIGHT, w / WIDTH, h / HEIGHT
        with (folder / f"gate2_{f}.txt").open("a") as file:
            print(0, *place, confidence, t, file=file)
    return folder


@pytest.mark.parametrize("confidence", ["", 0.8])
def test_ultralytics_labels(crop, tmp_path, confidence):
    labels = write_labels(tmp_path / "labels", confidence=confidence)
    assert "1 box without a track" in crop(labels)
    assert_crops(crop.day)
    (labels / "gate2_4.txt").write_text("0" + " 0.5" * 12)
    assert "gate2_4.txt, line 1: expected class" in crop(labels, fails=True)


@pytest.mark.parametrize("marker", ["", "None", "nan", -2, 0, 2**32 - 1, 2**64 - 1, "1.84467E+19"])
def test_markers_for_no_track(crop, marker):
    untracked = [(2, marker, 5, 5, 20, 40), (2, marker, 55, 5, 20, 40)]
    assert "2 boxes without a track" in crop(text(untracked + BOXES))
    assert_crops(crop.day)


@pytest.mark.parametrize(
    ("rows", "flags", "refused"),
    [
        ([*BOXES, *[(2, 99, 5, 5, 20, 40)] * 3], ["--untracked_id", 99], True),
        (
            [(f, t, x, y, x + w, y + h) for f, t, x, y, w, h in BOXES],
            ["--box_format", "xyxy"],
            True,
        ),
        ([(*b[:2], *np.divide(b[2:], 2)) for b in BOXES], ["--box_resolution", "160x80"], False),
        ([(*b[:2], *np.divide(b[2:], 0.8)) for b in BOXES], ["--box_resolution", "400x200"], False),
        ([(*b[:2], *np.divide(b[2:], 0.5)) for b in BOXES], ["--box_resolution", "640x320"], True),
        ([(f - 1, *box) for f, *box in BOXES], ["--first_frame", 0], False),
    ],
)
def test_a_message_names_the_flag_that_reads_the_file(crop, rows, flags, refused):
    assert flags[0] in crop(text(rows), fails=refused)
    assert flags[0] not in crop(text(rows), *flags)
    assert_crops(crop.day)


def test_every_third_frame(crop, tmp_path):
    seen = [box for box in BOXES if box[0] % 3 == 1]
    boxes = text([((f + 2) // 3, *box) for f, *box in seen])
    assert "--frame_step; 3 would fit" in crop(boxes)
    crop(boxes, "--frame_step", 3)
    assert_crops(crop.day, seen)
    seen = [box for box in BOXES if box[0] % 3 == 0]  # as with Ultralytics' vid_stride
    crop(write_labels(tmp_path / "labels", [(f // 3, *box) for f, *box in seen]), "--frame_step", 3)
    assert_crops(crop.day, seen)


def test_a_folder_whose_files_count_from_0(crop, tmp_path):
    (folder := tmp_path / "frames").mkdir()
    for number in range(FRAMES):
        picture(number + 1).save(folder / f"{number}.png")
    assert "frame 1 is 0.png; --first_frame" in crop(text(BOXES), video=folder)
    assert_crops(crop.day)
    from_0 = [(f - 1, *box) for f, *box in BOXES]
    crop(text(from_0), "--first_frame", 0, video=folder)
    assert_crops(crop.day)
    crop(write_labels(tmp_path / "labels", from_0), video=folder)
    assert_crops(crop.day)
    assert "line 1: this box comes before" in crop(text(BOXES), "--first_frame", 5, fails=True)


def test_classes_and_the_ignore_flag(crop):
    car, ignored = (2, 8, 5, 5, 60, 120), (2, 9, 5, 5, 40, 120)
    mot16 = text([*((*box, 1, 1, 0.5) for box in BOXES), (*car, 1, 3, 1), (*ignored, 0, 1, 1)])
    assert "Left out 2 boxes that the file marks" in crop(mot16)
    assert_crops(crop.day)
    crop(mot16, "--classes", 3)
    assert_crops(crop.day, [car])
    mixed = f"{supervision()}\n5,5,65,125,2,0.9,8,car,2"
    assert "person (33 boxes), car (1 box). --classes" in crop(mixed)
    crop(mixed, "--classes", "person")
    assert_crops(crop.day)
    assert "The file has: car, person" in crop(mixed, "--classes", "bus", fails=True)


def test_a_video_that_changes_its_size(crop, tmp_path):
    with (tmp_path / "gate.mjpeg").open("wb") as stream:
        for frame in range(1, FRAMES + 1):
            size = (WIDTH, HEIGHT) if frame < 6 else (480, 320)
            picture(frame).resize(size).save(stream, "JPEG", quality=95)
    crop(text(BOXES), video=tmp_path / "gate.mjpeg")
    assert_crops(crop.day)


def test_a_tag_that_is_not_utf8(crop, tmp_path):
    file = write_video(tmp_path / "gate.avi", title="Entree")
    file.write_bytes(file.read_bytes().replace(b"Entree", "Entrée".encode("latin-1")))
    crop(text(BOXES), "--start", "2026-12-24 18:00:05", video=file)
    assert_crops(crop.day)


@pytest.mark.parametrize(("name", "codec"), [("gate.avi", "mjpeg"), ("gate.nut", "mpeg4")])
def test_a_damaged_packet_shifts_no_other_frame(crop, tmp_path, name, codec):
    said = crop(text(BOXES), video=write_video(tmp_path / name, codec, damaged=5))
    assert "Skipped 1 frame that cannot be decoded; the first is 5" in said
    assert_crops(crop.day, [box for box in BOXES if box[0] != 5])


@pytest.mark.parametrize("further", [(), (0.9, 2, "person")])
def test_the_file_with_ids_is_plain_mot_text(crop, tma, tmp_path, further, monkeypatch):
    monkeypatch.undo()
    footage = draw_footage()
    footage.save(tmp_path / "gate.mp4")
    rows = [(f - 1, *box, *further) for f, *box in footage.boxes.tolist()]
    crop(text(rows), "--frames_per_track", 3, video=tmp_path / "gate.mp4")
    tma(
        "identify", "--workspace", tmp_path / "w", "--data", crop.day, "--out", tmp_path / "ids.csv"
    )
    written = np.loadtxt(tmp_path / "ids.gate.txt", delimiter=",")
    np.testing.assert_array_equal(written[:, [0, 2, 3, 4, 5]], np.delete(footage.boxes, 1, 1))
    assert (written[:, 6:] == [0.9 if further else 1, -1, -1, -1]).all()


def test_a_small_box_within_another_is_kept(crop):
    child = [(f, 8, x + 10, 80, 20, 60) for f, t, x, *_ in BOXES if t == 1]
    crop(text(BOXES + child[:2]))
    assert_crops(crop.day, BOXES + child[:2])


def test_the_columns_after_a_mot_header_stay_as_written(tmp_path):
    header = "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z"
    (tmp_path / "b.txt").write_text(text([(1, 7, 10, 20, 30, 40, 0.5, -1, 2, 3)], header))
    boxes = read_boxes(tmp_path / "b.txt")
    assert (boxes.places.tolist(), boxes.rest) == ([[10, 20, 30, 40]], [["0.5", "-1", "2", "3"]])


@pytest.fixture
def pd():
    return pytest.importorskip("pandas")  # The run on the newest Python goes without it.


@pytest.mark.parametrize("further", [(), (0.9, -1, -1, -1)])
@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("names", [None, "V{}"])
def test_a_header_of_numbered_columns(crop, pd, further, index, names):
    table = pd.DataFrame([(*box, *further) for box in BOXES])
    table = table.rename(columns=lambda n: names.format(n + 1) if names else n)
    assert "Left out" not in crop(table.to_csv(index=index))
    assert_crops(crop.day)


def test_an_index_without_a_header_is_not_taken_for_the_frame(crop, pd):
    assert "number the rows" in crop(pd.DataFrame(BOXES).to_csv(header=False), fails=True)
    alone = [(*box, 1) for box in BOXES if box[1] == 1]
    crop(text(alone))
    assert_crops(crop.day, [box[:6] for box in alone])


def test_the_boxes_of_two_videos_in_one_file(crop):
    others = [(f, t + 3, *box) for f, t, *box in BOXES]
    assert "recordings: lines 1 to 33, lines 34 to 66" in crop(text(BOXES + others), fails=True)
    rows = [(*box, "gate.mp4") for box in BOXES] + [(*box, "yard.mp4") for box in others]
    named = text(rows, "frame,id,x,y,w,h,source")
    assert "cameras gate.mp4, yard.mp4" in crop(named, fails=True)
    crop(named, "--box_camera", "gate.mp4")
    assert_crops(crop.day)
    crop(text(sorted(BOXES, key=lambda box: box[1])))
    assert_crops(crop.day)


def write_frames(folder, names):
    folder.mkdir()
    for number, name in names.items():
        picture(number).save(folder / f"{name}.png")
    return folder


def test_a_folder_with_a_missing_frame(crop, tmp_path):
    folder = write_frames(tmp_path / "frames", {n: n for n in range(1, FRAMES + 1) if n != 5})
    seen = [box for box in BOXES if box[0] != 5]
    for boxes in (BOXES, seen):  # The file was lost after the tracker ran, or before.
        said = crop(text(boxes), video=folder)
        assert "has no frame 5" in said and "by its number" in said
        assert_crops(crop.day, seen)
    crop(text(seen[:-3]), video=folder)
    assert_crops(crop.day, seen[:-3])
    counted = [(f - (f > 5), *box) for f, *box in seen]
    assert "by its position" in crop(text(counted), video=folder)
    assert_crops(crop.day, seen)
    assert "--frames_by position" in crop(text(counted[:-3]), video=folder)
    assert "--frames_by" not in crop(text(counted[:-3]), "--frames_by", "position", video=folder)
    assert_crops(crop.day, seen[:-3])


def test_snapshots_across_midnight(crop, tmp_path):
    names = {n: f"23-59-{48 + 2 * n}" if n < 6 else f"00-00-{2 * n - 12:02d}" for n in range(1, 13)}
    folder = write_frames(tmp_path / "frames", names)
    assert "frame rate" not in crop(text(BOXES), video=folder)
    assert_crops(crop.day)
    assert read_clock(crop.day / "gate").seconds([1, 12]).tolist() == [0, 22]
    labels = write_labels(tmp_path / "labels")
    for number in range(2, FRAMES + 1):
        (labels / f"gate2_{number}.txt").rename(labels / f"{names[number]}.txt")
    crop(labels, video=folder)
    assert_crops(crop.day)
    assert "named by several times" in crop(labels, fails=True)


@pytest.mark.parametrize("name", ["gate.ts", "gate.avi", "gate.mkv"])
def test_a_recording_whose_first_keyframe_comes_after_8_seconds(crop, tmp_path, name):
    with av.open(tmp_path / name, "w") as video:
        options = {"x264-params": "keyint=81:scenecut=0", "crf": "10"}
        stream = video.add_stream("libx264", 10, options, width=WIDTH, height=HEIGHT)
        images = [av.VideoFrame.from_image(picture(max(n, 0))) for n in range(-80, FRAMES + 1)]
        video.mux([*itertools.chain.from_iterable(map(stream.encode, [*images, None]))][1:])
    for counted in (0, 80):
        said = crop(text([(f + counted, *box) for f, *box in BOXES]), video=tmp_path / name)
        assert "first 80 frames cannot be decoded" in said and "--frame_step" not in said
        assert_crops(crop.day)


def test_a_flags_path_may_begin_with_a_tilde(video, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "b.txt").write_text(text(BOXES))
    assert not main(["crops", f"--video={video}", "--boxes=~/b.txt", "--out=~/day", "--camera=a"])
    assert (tmp_path / "day/a/boxes.txt").is_file()


@pytest.mark.parametrize("row", ["1;1;1,280;20.5;40;90", "1;1;1.280;20,5;40;90"])
def test_a_thousands_separator_is_no_decimal_mark(tmp_path, row):
    (tmp_path / "b.txt").write_text(row)
    with pytest.raises(InputError, match=r"line 1: '1.280' seems to have a thousands separator"):
        read_boxes(tmp_path / "b.txt")
    (tmp_path / "b.txt").write_text("1;1;1,280;20,500;40;90")
    assert read_boxes(tmp_path / "b.txt").places.tolist() == [[1.28, 20.5, 40, 90]]
