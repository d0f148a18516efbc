"""The cutter, look by look and on whole tracks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tma_jax.video.tracklets import (
    Centre,
    Look,
    Tracklet,
    clearest,
    cut_tracks,
    hidden_shares,
    with_look,
)

BOX = np.array([0.0, 0, 40, 100])


def followed(frames, vectors, rate=9):
    """The tracklets of a track with these frame numbers, and a vector for each."""
    ended, tracklet = [], Tracklet()
    for time, vector in zip((np.asarray(frames) + 0.5) / rate, vectors, strict=True):
        tracklet = tracklet.with_box(time, BOX)
        if tracklet.needs_a_look(time):
            done, tracklet = with_look(tracklet, Look(time, BOX, 0.0, vector, None), 0)
            ended += [done] if done else []
    return [*ended, tracklet]


def first_frames(tracklets):
    return [int(9 * tracklet.start) for tracklet in tracklets]


def looks_of(rng, people, noise=0.7, likeness=0.0):
    looks = np.sqrt(1 - likeness) * np.eye(64)[people] + np.sqrt(likeness) * np.eye(64)[-1]
    return looks + noise / 8 * rng.normal(size=(len(people), 64))


def test_a_track_is_cut_where_it_changes_person(rng):
    people = np.repeat([0, 1, 0], [200, 40, 30])
    assert first_frames(followed(range(270), looks_of(rng, people))) == [0, 200, 239]


@pytest.mark.parametrize("noise", [0.7, 3])
def test_one_person_stays_whole_however_noisy_and_keeps_little(rng, noise):
    (tracklet,) = followed(range(900), looks_of(rng, [0] * 900, noise))
    assert len(tracklet.looks) <= 17 and len(tracklet.path) <= 256
    assert (int(9 * tracklet.start), int(9 * tracklet.end)) == (0, 899)


def test_one_odd_look_cuts_nothing(rng):
    assert len(followed(range(60), looks_of(rng, np.repeat([0, 1, 0], [30, 3, 27])))) == 1


def test_after_a_gap_a_smaller_change_is_enough_and_the_cut_is_at_the_gap(rng):
    vectors, broken = looks_of(rng, np.arange(60) // 30, 0.2, likeness=0.45), np.r_[:30, 40:70]
    assert first_frames(followed(range(60), vectors)) == [0]
    assert first_frames(followed(broken, vectors)) == [0, 40]
    assert first_frames(followed(broken, looks_of(rng, [0] * 60, 0.2))) == [0]


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(st.lists(st.tuples(st.integers(1, 15), st.integers(0, 2)), min_size=1, max_size=60))
def test_tracklets_share_out_a_tracks_boxes_and_each_has_a_look(steps):
    frames, people = np.cumsum([step for step, _ in steps]), [person for _, person in steps]
    tracklets = followed(frames, np.eye(3)[people])
    assert [int(9 * row[0]) for one in tracklets for row in one.path] == frames.tolist()
    for one in tracklets:
        assert one.looks and all(one.start <= look.time <= one.end for look in one.looks)


def test_a_track_ends_when_it_is_missing_but_not_when_the_frames_pause():
    tracklet = Tracklet().with_box(0, BOX)
    assert [tracklet.is_lost(time, in_frame=False) for time in (1, 5)] == [False, True]
    assert [tracklet.is_lost(time, in_frame=True) for time in (5, 3600)] == [False, True]


def test_the_looks_that_are_kept_are_clear_and_spread_out():
    looks = [Look(time, BOX, 0.6 * (time % 2), None, None) for time in range(33)]
    times = np.array([look.time for look in clearest(looks, 8)])
    assert len(times) == 8 and not (times % 2).any() and np.diff([0, *times, 32]).max() <= 8


def test_hidden_shares_equal_a_count_of_pixels(rng):
    boxes = np.c_[rng.integers(-10, 45, (8, 2)), rng.integers(12, 30, (8, 2))]
    y, x = np.mgrid[:50, :60]
    masks = [(x >= a) & (x < a + w) & (y >= b) & (y < b + h) for a, b, w, h in boxes]
    clear = [min(np.sum(one & ~other) for other in masks if other is not one) for one in masks]
    np.testing.assert_allclose(
        hidden_shares(boxes, (60, 50)), 1 - clear / boxes[:, 2:].prod(axis=1)
    )


def test_what_a_camera_adds_to_everyone_hides_no_switch(rng):
    people, tracks = np.arange(160) // 8, np.arange(160) // 8 * 8
    people[5:8] = 30
    vectors = looks_of(rng, people, 0.4) + 2 * np.eye(64)[-1]
    parts = cut_tracks(vectors, tracks, 0 * tracks, np.arange(160.0))
    assert np.flatnonzero(parts != tracks).tolist() == [5, 6, 7] and set(parts[5:8]) == {5}


def test_the_centre_of_one_track_leaves_most_of_that_person():
    assert Centre().plus(np.ones(1), new_track=True).mean < 0.5
