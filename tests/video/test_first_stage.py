"""Who is who within one recording, on scenes of made-up vectors and boxes."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tma_jax.video.first_stage import windows
from tma_jax.video.first_stage.beliefs import BRIEFLY_LOST, LONG_LOST, Beliefs
from tma_jax.video.first_stage.folders import sort_out_tracks
from tma_jax.video.first_stage.local_people import weigh
from tma_jax.video.first_stage.past import Past, counts_of_looks, settled
from tma_jax.video.first_stage.seen import Seen, Watch, clearest
from tma_jax.video.first_stage.windows import whole_recording
from tma_jax.video.motion import occlusions

RATE, WIDTH, SIZE = 9, 64, (4000, 4000)
LOOKS = np.random.default_rng(0).normal(size=(400, WIDTH))


def walk(track, person, start, stop, lane=None, left=0.0, speed=1.0):
    """Rows of frame, track, person, left and top. A person's lane is their own unless given."""
    top = 150 * (person % 20 if lane is None else lane)
    return [(n, track, person, left + speed * n, top) for n in range(start, stop)]


def watched(rows, noise=0.7, looks=LOOKS, start=0.0):
    """What was seen, and the person in each box."""
    rng, watch, parts = np.random.default_rng(1), Watch(), []
    rows = np.array(sorted(rows))
    frames, people = rows[:, 0].astype(int), rows[:, 2].astype(int)
    for frame in range(frames.max() + 1):
        now = slice(*frames.searchsorted([frame, frame + 1]))
        boxes = np.c_[rows[now, 3:], np.tile([40, 100], (len(rows[now]), 1))]
        parts.append(watch.frame(start + frame / RATE, rows[now, 1].astype(int), boxes, SIZE))
    seen = Seen.joined(parts)
    vectors = looks[people[seen.is_look]] + noise * rng.normal(size=(seen.is_look.sum(), WIDTH))
    return seen._replace(vectors=vectors.astype("f4")), people


def found_in(seen):
    """Each box's local person, and how many people are counted."""
    tracklets, verdicts = whole_recording(seen)
    people = np.array([one.person for one in verdicts])
    return people[tracklets], len({one.person for one in verdicts if not one.kind})


def agree(found, truth):
    return len(set(zip(found, truth, strict=True))) == len(set(found)) == len(set(truth))


def bystanders(stop, first=10):
    return [row for n in range(first, first + 6) for row in walk(100 + n, n, 0, stop)]


def test_a_swap_is_undone_at_the_frame_where_the_boxes_jump():
    rows = walk(1, 0, 0, 40) + walk(2, 1, 0, 40) + walk(1, 1, 40, 90) + walk(2, 0, 40, 90)
    seen, truth = watched(rows + bystanders(90))
    assert agree(found_in(seen)[0], truth)


@pytest.mark.parametrize("noise", [0.1, 0.7, 3])
def test_perfect_tracks_stay_as_they_are_however_noisy(noise):
    rows = [row for n in range(40) for row in walk(n, n, 15 * n, 15 * n + 60)]
    seen, truth = watched(rows, noise)
    found, count = found_in(seen)
    assert agree(found, truth) and count == 40


@pytest.mark.parametrize("noise", [0, 0.7, 3])
def test_someone_alone_stays_whole(noise):
    tracklets, verdicts = whole_recording(watched(walk(1, 0, 0, 300), noise)[0])
    assert not tracklets.any() and verdicts == [(0, 1.0, -1, "")]


def test_someone_who_returns_is_one_person_in_two_tracklets():
    seen, truth = watched(walk(1, 0, 0, 40) + walk(2, 0, 300, 340) + bystanders(40))
    tracklets, verdicts = whole_recording(seen)
    first, second = (verdicts[n] for n in np.unique(tracklets[truth == 0]))
    assert first.person == second.person and 0.9 < min(first.probability, second.probability) < 1


def test_twins_who_are_seen_at_once_are_two_people():
    seen, _ = watched(walk(1, 0, 0, 40) + walk(2, 0, 20, 60, lane=5) + bystanders(60))
    assert agree(found_in(seen)[0], seen.tracks)


@pytest.mark.parametrize(("second", "people"), [(0, 7), (1, 8)])
def test_overlapping_boxes_are_one_person_only_if_they_look_alike(second, people):
    rows = walk(1, 0, 0, 60) + walk(2, second, 20, 60, lane=0, left=12)
    assert len(set(found_in(watched(rows + bystanders(60))[0])[0])) == people


def test_motion_joins_a_broken_track_that_appearance_alone_would_not():
    def is_joined(lane):
        rows = walk(1, 0, 0, 30) + walk(2, 0, 32, 33, lane) + bystanders(60)
        looks = np.r_[LOOKS[:1] * 0.7, LOOKS[1:]]
        seen, truth = watched(rows, 1.5, looks)
        return len(set(found_in(seen)[0][truth == 0])) == 1

    assert is_joined(lane=0) and not is_joined(lane=8)


def test_a_tracker_is_believed_as_far_as_it_has_earned():
    def belief(switching):
        rows = []
        for track, part in itertools.product(range(6), range(6)):
            person = 6 * part + track if switching else track
            rows += walk(track, person, 30 * part, 30 * part + 26, lane=track)
        return weigh(Past.none(WIDTH), watched(rows, 0.4)[0])[1].stays[BRIEFLY_LOST]

    assert belief(switching=False) > 2 and belief(switching=True) < -2


def test_a_good_record_counts_for_a_long_gap_before_any_has_been_seen():
    def belief(frames):
        return weigh(Past.none(WIDTH), watched(bystanders(frames))[0])[1].stays[LONG_LOST]

    assert belief(frames=9) < 0 and belief(frames=900) > 2


def test_two_people_alone_are_left_for_the_second_stage_to_compare():
    rows = walk(1, 0, 0, 40) + walk(2, 1, 90, 130)
    assert [one.window for one in whole_recording(watched(rows)[0])[1]] == [-1, -1]


def test_how_often_two_boxes_are_one_person_is_learned():
    def belief(other):
        rows = []
        for n in range(10):
            rows += walk(n, n, 0, 40) + walk(20 + n, other + n, 10, 30, lane=n, left=10)
        return weigh(Past.none(WIDTH), watched(rows)[0])[1].duplicate

    assert belief(other=0) > 1 and belief(other=20) < -3


def test_passers_by_are_counted_beside_someone_who_stays():
    rows = [row for n in range(1, 41) for row in walk(n, n, 60 * n, 60 * n + 7, lane=3)]
    assert found_in(watched(rows + walk(0, 0, 0, 2700, speed=0))[0])[1] == 41


def test_a_half_hidden_piece_is_not_counted_but_a_clear_one_is():
    def count(lane):
        rows = walk(1, 0, 0, 90) + walk(2, 1, 30, 45, lane, left=15) + bystanders(90)
        return found_in(watched(rows)[0])[1]

    assert (count(lane=0), count(lane=3)) == (7, 8)


def test_the_setting_of_the_clock_changes_nothing():
    rows = walk(1, 0, 0, 40) + walk(1, 1, 40, 90) + bystanders(90)
    first, *others = (watched(rows, start=start)[0] for start in (0, 0.123, 1.8e9 + 0.7))
    for seen in others:
        assert (seen.is_look == first.is_look).all()
        assert (found_in(seen)[0] == found_in(first)[0]).all()


def test_windows_carry_people_and_tracklets_over_and_keep_little(monkeypatch):
    sizes = []

    def noting(past, seen):
        sizes.append(len(seen.vectors))
        return weigh(past, seen)

    monkeypatch.setattr(windows, "_MOST_LOOKS", 300)
    monkeypatch.setattr(windows, "weigh", noting)
    rows = [row for n in range(40) for row in walk(n, n % 5, 30 * n, 30 * n + 50)]
    seen, truth = watched(rows + bystanders(1200))
    tracklets, verdicts = whole_recording(seen)
    assert agree(tracklets, seen.tracks)
    assert agree(np.array([one.person for one in verdicts])[tracklets], truth)
    assert len(sizes) > 8 and max(sizes) < 400 and len({one.window for one in verdicts}) > 8


def test_the_past_keeps_only_the_latest_people():
    seen, _ = watched([row for n in range(300) for row in walk(n, n, n, n + 3)], noise=0.1)
    past = settled(Past.none(WIDTH), seen, weigh(Past.none(WIDTH), seen)[0], seen.size)
    assert past.tracks.tolist() == list(range(44, 300)) and len(past.people.numbers) == 256


STRETCH = st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(0, 30), st.integers(1, 25))


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.lists(STRETCH, min_size=1, max_size=12), st.sampled_from([4, 4096]))
def test_tracklets_share_out_the_tracks_and_people_are_in_one_place(stretches, most_looks):
    rows, free = [], dict.fromkeys(range(4), 0)
    for track, person, gap, length in stretches:
        rows += walk(track, person, free[track] + gap, free[track] + gap + length, lane=track)
        free[track] += gap + length
    seen, _ = watched(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(windows, "_MOST_LOOKS", most_looks)
        tracklets, verdicts = whole_recording(seen)
    assert sorted(set(tracklets)) == list(range(len(verdicts)))
    for track in set(seen.tracks):
        own = tracklets[seen.tracks == track]
        assert (np.diff(own) >= 0).all() and not np.isin(tracklets[seen.tracks != track], own).any()
    people = np.array([one.person for one in verdicts])[tracklets]
    assert len(set(zip(seen.times, people, strict=True))) == seen.size
    assert all(0.5 <= one.probability <= 1 for one in verdicts)


def test_the_signal_is_the_share_of_variance_between_people(rng):
    people = np.arange(4000) // 10
    vectors = 5 + np.sqrt(0.3) * LOOKS[people] + np.sqrt(0.7) * rng.normal(size=(4000, WIDTH))
    zeros = np.zeros(4000)
    seen = Seen(zeros, people, zeros, zeros, zeros, zeros == 0, vectors.astype("f4"))
    looks = Past.none(WIDTH).as_people(seen, np.arange(4000))
    counts = counts_of_looks(looks, people, totals := looks.pooled(people))
    assert Beliefs.of(counts, totals.sums, totals.weights).signal == pytest.approx(0.3, abs=0.02)


def test_the_looks_that_are_kept_are_clear_and_spread_out():
    kept = clearest(np.arange(33.0), 0.6 * (np.arange(33) % 2), 8)
    assert len(kept) == 8 and not (kept % 2).any() and np.diff([0, *kept, 32]).max() <= 8


def test_hidden_shares_equal_a_count_of_pixels(rng):
    boxes = np.c_[rng.integers(-10, 45, (8, 2)), rng.integers(12, 30, (8, 2))]
    y, x = np.mgrid[:50, :60]
    masks = [(x >= a) & (x < a + w) & (y >= b) & (y < b + h) for a, b, w, h in boxes]
    feet, clear = boxes[:, 1] + boxes[:, 3], []
    for n, mask in enumerate(masks):
        in_front = [masks[m] for m in range(8) if m != n and feet[m] >= feet[n]]
        clear.append(min((np.sum(mask & ~other) for other in in_front), default=mask.sum()))
    hidden, _ = occlusions(boxes, (60, 50))
    np.testing.assert_allclose(hidden, 1 - clear / boxes[:, 2:].prod(axis=1))


def test_a_track_without_boxes_is_cut_whatever_the_camera_adds_and_never_joined(rng):
    people, tracks = np.arange(160) // 8 % 10, np.arange(160) // 8
    people[5:8] = 30
    vectors = LOOKS[people] + 0.5 * rng.normal(size=(160, WIDTH)) + 3
    unknown = np.full((160, 5), np.nan)
    tracklets, verdicts = sort_out_tracks(
        vectors, tracks, 0 * tracks, unknown[:, 0], unknown[:, 1:]
    )
    assert agree(tracklets, 100 * tracks + people)
    assert verdicts == [(n, 1.0, -1, "") for n in range(21)]


def test_a_few_crops_with_boxes_are_joined_within_their_camera_only():
    seen, truth = watched(walk(1, 0, 0, 25) + walk(2, 0, 28, 50) + bystanders(50))
    looks = seen.take(seen.is_look)
    columns = looks.vectors, looks.tracks, np.round(looks.times * 25), looks.paths[:, 1:]
    vectors, tracks, frames, boxes = (np.concatenate([x, x]) for x in columns)
    cameras = np.repeat([0, 1], looks.size)
    tracklets, verdicts = sort_out_tracks(vectors, tracks + 500 * cameras, cameras, frames, boxes)
    people, _, window, _ = map(np.array, zip(*verdicts, strict=True))
    assert agree(people[tracklets], np.tile(truth[seen.is_look], 2) + 500 * cameras)
    assert (window[tracklets] == cameras).all()
