"""What `tma crops` makes of a tracker's mistakes, and which boxes are objects."""

import numpy as np
import pytest
from PIL import Image

from tma_jax import InputError
from tma_jax.data import draw_scene
from tma_jax.video.background import Background, is_object, still_patch
from tma_jax.video.crops import write_crops
from tma_jax.video.extents import read_extents
from tma_jax.video.footage import draw_footage
from tma_jax.video.tracklets import Look, Tracklet


def test_each_tracklet_of_untidy_footage_shows_one_person(tmp_path):
    footage = draw_footage()
    footage.save(tmp_path / "gate.mp4")
    done = write_crops(tmp_path / "gate.mp4", tmp_path / "gate.txt", tmp_path / "gate")
    assert read_extents(tmp_path / "gate") == done.extents
    (frames, tracks), covered = footage.boxes.T[:2], 0
    for track, first, last, kind in done.extents:
        own = footage.identities[(tracks == int(track)) & (frames >= first) & (frames <= last)]
        assert len(set(own)) == 1 and (kind == "object") == (track == "28")
        covered += len(own)
    assert covered == len(frames) and done.tracks == 28 and len(done.extents) <= 28 + 2 + 1
    assert len(list(tmp_path.glob("gate/28/*"))) == 8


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
    background, tracklet = Background(), Tracklet()
    for step, time in enumerate(np.arange(0, seconds, 0.5)):
        pixels, box = wall.copy(), np.array([20 + int(speed * time), 10, 48, 128])
        if there(time):
            pixels[10:138, box[0] : box[0] + 48] = pictures[step % poses] / (2 if counter else 1)
        pixels[70:80] = 250 if counter else pixels[70:80]
        frame = Image.fromarray((pixels * light(time)).astype(np.uint8))
        background = background.plus(time, frame) if background.is_due(time) else background
        if there(time):
            look = Look(time, box, 0, None, frame.crop((*box[:2], *box[:2] + box[2:])))
            tracklet = tracklet.with_box(time, box)._replace(looks=(look,))
    assert len(background.frames) <= 32
    return is_object(still_patch(tracklet), background)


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
