import av
import numpy as np
import pytest
from PIL import Image

from tma_jax.video.marks import footage_marks, marked_frames, same_footage


def pictures(black, noisy, seed):
    noise = np.random.default_rng(seed).integers(256, size=(noisy, 32, 32, 3), dtype=np.uint8)
    return [*np.zeros((black, 32, 32, 3), np.uint8), *noise]


def record(file, frames, codec="libx264"):
    with av.open(file, "w") as video:
        stream = video.add_stream(codec, 10, width=32, height=32)
        for pixels in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        video.mux(stream.encode())
    return footage_marks(file)


def test_a_recording_is_known_when_it_has_grown_or_was_cut_anywhere(tmp_path):
    whole = record(tmp_path / "whole.ts", pictures(5, 400, 0))
    content = (tmp_path / "whole.ts").read_bytes()
    assert marked_frames(whole) == 405
    for size in np.random.default_rng(0).integers(len(content) // 10, len(content), 20):
        (tmp_path / "part.ts").write_bytes(content[:size])
        part = footage_marks(tmp_path / "part.ts")
        assert same_footage(part, whole) and same_footage(whole, part)


def test_another_container_holds_the_same_footage(tmp_path):
    frames = pictures(0, 12, 0)
    assert same_footage(*(record(tmp_path / name, frames, "mpeg4") for name in ("a.mp4", "b.mkv")))


@pytest.mark.parametrize(("black", "noisy"), [(30, 3), (600, 20)])
@pytest.mark.parametrize("more", [0, 50])
def test_recordings_that_both_begin_in_the_dark_are_two(tmp_path, black, noisy, more):
    first = record(tmp_path / "a.avi", pictures(black, noisy, 0), "mpeg4")
    second = record(tmp_path / "b.avi", pictures(black, noisy + more, 1), "mpeg4")
    assert first[:30] == second[:30] and not same_footage(first, second)


def test_a_folder_of_frames_that_has_grown(tmp_path):
    def save(frames):
        for number, pixels in enumerate(frames, 1):
            Image.fromarray(pixels).save(tmp_path / f"{number}.png")
        return footage_marks(tmp_path)

    early, late = save(pictures(3, 9, 0)[:8]), save(pictures(3, 9, 0))
    assert same_footage(early, late) and not same_footage(early, save(pictures(3, 9, 1)))
