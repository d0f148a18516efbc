"""What `tma crops` makes of a tracker's mistakes, and which boxes are objects."""

import numpy as np
import pytest
from PIL import Image

from tma_jax import InputError
from tma_jax.data import draw_scene
from tma_jax.data.images import open_image
from tma_jax.features.compact import compact
from tma_jax.features.extractors import describe_images
from tma_jax.files import content_digest
from tma_jax.video import cropper
from tma_jax.video.background import Background, is_object, is_still
from tma_jax.video.crops import write_crops
from tma_jax.video.extents import read_extents
from tma_jax.video.first_stage import windows
from tma_jax.video.footage import draw_footage


def test_each_tracklet_of_untidy_footage_shows_one_person(tmp_path):
    footage = draw_footage()
    footage.save(tmp_path / "gate.mp4")
    done = write_crops(tmp_path / "gate.mp4", tmp_path / "gate.txt", tmp_path / "gate")
    assert read_extents(tmp_path / "gate") == done.extents
    (frames, tracks), covered, pairs = footage.boxes.T[:2], 0, set()
    for track, first, last, kind, person, *_ in done.extents:
        own = footage.identities[(tracks == int(track)) & (frames >= first) & (frames <= last)]
        assert len(set(own)) == 1 and (kind == "object") == (track == "28")
        assert (kind == "fragment") == (track == "27")
        covered += len(own)
        pairs |= set() if kind else {(own[0], person)}
    assert len(pairs) == len({person for _, person in pairs}) == 12
    assert covered == len(frames) and done.tracks == 28 and len(done.extents) <= 28 + 2 + 1
    assert len(list(tmp_path.glob("gate/28/*"))) == 8
    files = sorted(tmp_path.glob("gate/*/*.jpg"))
    assert set(map(content_digest, files)) == done.vectors.keys() and done.images == len(files)
    again = compact(describe_images([np.asarray(open_image(files[0]))]), "lomo")[0]
    np.testing.assert_allclose(done.vectors[content_digest(files[0])], again, atol=1e-4)


def test_windows_leave_only_the_chosen_crops_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(windows, "_MOST_LOOKS", 40)
    monkeypatch.setattr(cropper, "_BATCHES", 1)
    draw_footage().save(tmp_path / "gate.mp4")
    done = write_crops(tmp_path / "gate.mp4", tmp_path / "gate.txt", tmp_path / "gate", 3)
    assert [extent.kind for extent in done.extents if extent.track == "28"] == ["object"]
    assert len(list(tmp_path.glob("gate/28/*"))) == 3
    assert len(list(tmp_path.glob("gate/*/*"))) == done.images


def test_a_list_of_version_1_says_nothing_of_who_is_who(tmp_path):
    listed = '[{"track": "7", "first_frame": 1, "last_frame": 2, "kind": ""}]'
    (tmp_path / "tracklets.json").write_text(f'{{"format_version": 1, "tracklets": {listed}}}')
    assert read_extents(tmp_path) == [("7", 1, 2, "", -1, 1.0, -1)]


@pytest.mark.parametrize(
    ("text", "message"), [("{", "damaged"), ('{"format_version": 9}', "upgrade")]
)
def test_a_list_of_tracklets_that_cannot_be_read(tmp_path, text, message):
    (tmp_path / "tracklets.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_extents(tmp_path)


def is_an_object(
    seconds=60, there=lambda _: True, poses=1, speed=0, light=lambda _: 1, counter=False
):
    pictures, wall = draw_scene(1, cameras=1, shots=poses).images, np.full((160, 320, 3), 90.0)
    background, boxes = Background(), []
    for step, time in enumerate(np.arange(0, seconds, 0.5)):
        pixels, box = wall.copy(), np.array([20 + int(speed * time), 10, 48, 128])
        if there(time):
            pixels[10:138, box[0] : box[0] + 48] = pictures[step % poses] / (2 if counter else 1)
        pixels[70:80] = 250 if counter else pixels[70:80]
        frame = Image.fromarray((pixels * light(time)).astype(np.uint8))
        background = background.plus(time, frame) if background.is_due(time) else background
        if there(time):
            boxes.append(box)
            crop = frame.crop((*box[:2], *box[:2] + box[2:]))
    assert len(background.frames) <= 32
    return is_still(np.array(boxes)) and is_object(boxes[-1], crop, background)


@pytest.mark.parametrize(
    "scene",
    [{}, {"light": lambda time: 1 - time / 120}, {"there": lambda time: not 20 < time < 30}],
    ids=["always there", "at dusk", "hidden for a while"],
)
def test_a_poster_is_an_object(scene):
    assert is_an_object(**scene)


@pytest.mark.parametrize(
    "scene",
    [
        {"there": lambda time: time > 8},
        {"there": lambda time: time < 52},
        {"there": lambda time: not 10 < time < 50},
        {"seconds": 8},
        {"speed": 3},
        {"poses": 7},
        {"poses": 7, "counter": True},
    ],
    ids=["came", "left", "came back", "brief", "walks", "shifts", "behind a bright counter"],
)
def test_someone_who_stands_still_is_not(scene):
    assert not is_an_object(**scene)
