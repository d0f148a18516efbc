"""Times, forgetting and erasing: nobody may be lost to a doubtful date."""

import contextlib
import datetime
import shutil
import sqlite3
import time

import numpy as np
import pytest
from PIL import Image

from tests.workspace.made_site import all_bytes, table
from tma_jax import InputError
from tma_jax.data import draw_scene, read_samples
from tma_jax.data.times import time_column
from tma_jax.data.tracks import DAY
from tma_jax.workspace.forgetting.ages import ages_by_dates


def with_year(rows, year):
    return [[*row[:3], f"{year}{row[3][4:]}", *row[4:]] for row in rows]


def archive(site, days):
    """A delivery for each day, in which a regular and one visitor pass. Returns the visitors."""
    for day in days:
        present = site.deliver(site.rows([0, 1000 - day], day), f"day{day}", forget="10d")
    return {1000 - person for person in present - {0}}


def test_an_archive_is_forgotten_by_its_own_dates(site):
    old = site.rows([1], days_ago=92)
    site.deliver(old, "old")
    assert archive(site, range(90, 66, -3)) == {69, 72, 75, 78, 81, 84}
    assert 1 not in site.deliver(old, "old") and not site.notes


@pytest.mark.parametrize("wrong_by", [-2500, -60, -8, 8, 60, 13_000])
@pytest.mark.parametrize("which", [0, 2, 4])
def test_one_deliverys_dates_alone_erase_nobody(wrong_by, which):
    days = np.arange(5).repeat(3) * 2.0
    mistyped = days + np.where(days == 2 * which, wrong_by, 0)
    ages = ages_by_dates(mistyped * DAY, days.astype(int), 10 * DAY)
    assert (ages <= (days.max() - days) * DAY).all()


def test_no_date_of_one_delivery_makes_any_track_older_than_it_is(rng):
    for _ in range(300):
        days = np.cumsum(rng.random(rng.integers(1, 9)) * 6)
        mistyped = days.copy()
        mistyped[rng.integers(len(days))] += rng.normal() * 10 ** rng.uniform(0, 3)
        ages = ages_by_dates(mistyped, np.arange(len(days)), 10)
        assert (ages <= days[-1] - days + 1e-9).all()
    assert ages_by_dates(np.arange(9.0), np.arange(9), 10)[0] == 6


def test_an_archive_with_one_delivery_two_months_late_loses_nobody(site):
    for day in (100, 99, 98, 37, 96):
        present = site.deliver(site.rows([day], day), f"day{day}", forget="30d")
    assert present == {100, 99, 98, 37, 96}


@pytest.mark.parametrize("year", [2062, 2020])
@pytest.mark.parametrize("cells", [1, 3])
def test_a_mistyped_year_erases_nobody_and_an_impossible_date_is_named(site, year, cells):
    rows = site.rows(range(12), days_ago=2)
    assert len(site.deliver(with_year(rows[:cells], year) + rows[cells:], forget="30d")) == 12
    assert ("crops/1_" in "".join(site.notes)) == ((year, cells) != (2020, 3))
    site.notes.clear()
    assert len(site.deliver(rows, forget="30d")) == 12
    assert not site.notes and len(site.open().holdings().images) == 36


@pytest.mark.parametrize("year", [2020, 2062])
@pytest.mark.parametrize("order", ["together", "first", "last"])
def test_a_camera_with_a_wrong_clock_erases_nobody(site, year, order):
    good, door = site.rows(range(8), 2), site.rows(range(8, 20), 2, "door")
    wrong = with_year(door, year)
    for rows in {"together": [good + wrong], "first": [wrong, good], "last": [good, wrong]}[order]:
        present = site.deliver(rows, forget="30d")
    assert len(present) == 20 and ("camera door" in "".join(site.notes)) == (year == 2062)
    assert len(site.deliver(door, forget="30d")) == 20
    assert min(track.start for track in site.open().identify()) > time.time() - 5 * DAY


def test_a_camera_that_runs_two_months_ahead_erases_nobody(site):
    site.deliver(site.rows(range(6), 70))
    rows = site.rows(range(6, 12), 69) + site.rows(range(12, 18), 9, "door")
    assert len(site.deliver(rows, forget="30d")) == 18


def test_a_doubtful_date_does_not_keep_anyone_for_good(site, days_pass):
    site.deliver(with_year(site.rows(range(6), 2), 2062), forget="30d")
    days_pass(31)
    assert site.open().forget("30d").people == 6


def test_tracks_that_expired_under_a_wrong_date_return_with_the_right_one(site, days_pass):
    rows = site.rows(range(6), days_ago=70)
    site.deliver(rows)
    days_pass(31)
    assert site.deliver(site.rows(range(6, 12), 2), forget="30d") == set(range(6, 12))
    later = datetime.timedelta(68)
    right = [[*r[:3], datetime.datetime.fromisoformat(r[3]) + later, *r[4:]] for r in rows]
    assert site.deliver(right, forget="30d") == set(range(12))


@pytest.mark.parametrize(
    "text", ["1798000000000", "1798000000000000", "1.798e18", "20261223042640"]
)
def test_other_units_of_time_are_read_as_dates(text):
    assert time_column([text], 1)[0] == pytest.approx(1_798_000_000, abs=1e-3)


def test_a_clock_with_an_unknown_unit_erases_nobody(site):
    rows = [[*row[:3], row[3] * 10**7, *row[4:]] for row in site.rows(range(12))]
    assert len(site.deliver(rows, forget="30d")) == 12


def test_tracks_added_to_an_undated_folder_age_from_their_own_arrival(site, days_pass):
    first = site.rows(range(6))
    site.deliver(first)
    days_pass(40)
    assert site.deliver(first + site.rows(range(6, 12)), forget="30d") == set(range(6, 12))


def test_times_without_seconds_do_not_make_tracks_simultaneous(site):
    rows = site.rows(np.arange(20) // 2, days_ago=2)
    for number, row in enumerate(rows):
        row[3] = f"{row[3][:10]} 08:{number // 6:02d}"
    assert "no seconds" in read_samples(site.write(rows)).summary()
    site.deliver(rows)
    assert len({track.identity for track in site.open().identify()}) == 10


def test_forgetting_and_erasing_need_no_pictures_features_or_data(
    tma, tmp_path, monkeypatch, days_pass
):
    monkeypatch.setenv("TMA_CACHE", str(tmp_path / "cache"))
    draw_scene(6, first_identity=6, shots=2).save_tracks(tmp_path / "day", 2)
    at, out = ("--workspace", tmp_path / "work"), ("--out", tmp_path / "ids.csv")
    tma("identify", *at, *out, "--data", tmp_path / "day")
    for folder in ("day", "cache/features"):
        shutil.rmtree(tmp_path / folder)
    (tmp_path / "day").mkdir()
    assert "ids.html" in tma("workspace", "erase", *at, "--person", "person_1")
    forget = "identify", *at, *out, "--data", tmp_path / "day", "--forget_after", "30d"
    assert "5 IDs for 10 tracks" in tma(*forget)
    days_pass(31)
    said = tma(*forget)
    assert "Forgot 5 people" in said and "tuned" not in said
    assert not table(out[1]) and "person_" not in out[1].with_suffix(".html").read_text()


def test_erasing_takes_every_track_that_the_page_shows(site):
    with site.open() as workspace:
        workspace.add(site.write(site.rows(np.arange(40) % 10)))
        assert len(workspace.erase("person_1").files) == 12
        assert {site.truth[track.track] for track in workspace.identify()} == set(range(1, 10))


def test_tracks_that_share_a_black_frame_each_have_a_row(site):
    def with_black_frames(people):
        rows = site.rows(people)
        for row in rows[::3]:
            Image.new("RGB", (4, 4)).save(site.folder / row[0])
        return rows

    site.deliver(with_black_frames(range(6)))
    shutil.rmtree(site.folder / "crops")
    assert site.deliver(with_black_frames(range(6, 12))) == set(range(12))
    site.open().erase("person_1")
    assert site.deliver(with_black_frames(range(12, 18))) == set(range(1, 18))
    assert len(site.open().holdings().images) == 17 * 3


def test_an_unclosed_quote_in_an_answer_sheet_is_named(site):
    site.deliver(site.rows(range(9)))
    lines = [f"crops/1_0.png,crops/{track}_0.png,no,fine" for track in range(2, 10)]
    lines[1] = lines[1].replace("fine", '"the hat')
    (sheet := site.folder / "sheet.csv").write_text("\n".join(["first,second,answer,note", *lines]))
    with pytest.raises(InputError, match="line 3: a quotation mark"):
        site.open().import_answers(sheet)
    sheet.write_text(sheet.read_text().replace('"the hat', '"the hat,\nand the bag"'))
    assert site.open().import_answers(sheet).new == 8


def _with_stale_copies(site):
    """SQLite leaves such copies by itself, but only of about one name in two thousand."""
    workspace = site.open()
    workspace.add(site.write(site.rows(range(10))))
    workspace.name("person_1", "Annabel Lee")
    with contextlib.closing(sqlite3.connect(site.work / "workspace.sqlite")) as database:
        database.executescript(
            "PRAGMA secure_delete = OFF; CREATE TABLE copies AS SELECT a.* FROM images b, images a;"
            "DROP TABLE copies;"
        )
    return workspace


def _is_left(site):
    return any(b"Annabel Lee" in content for content in all_bytes(site.work).values())


@pytest.mark.parametrize(
    ("method", "whom"), [("erase", "Annabel Lee"), ("erase_tracks", [1]), ("forget", "0.000001s")]
)
def test_erasing_leaves_no_stale_copy_of_a_row(site, method, whom):
    getattr(_with_stale_copies(site), method)(whom)
    assert not _is_left(site)


def test_a_disk_too_full_to_vacuum_is_named_and_erasing_again_finishes_the_job(site, monkeypatch):
    def fail(_):
        raise sqlite3.OperationalError("database or disk is full")

    workspace = _with_stale_copies(site)
    with monkeypatch.context() as patch:
        patch.setattr("tma_jax.storage.database.vacuum", fail)
        assert workspace.erase("Annabel Lee").people == 1
    assert _is_left(site) and "disk is full" in site.notes[-1]
    with pytest.raises(InputError, match="No person"):
        workspace.erase("Annabel Lee")
    assert not _is_left(site)


def test_an_erased_name_leaves_the_log_of_a_database_that_another_program_switched(site):
    workspace = site.open()
    workspace.add(site.write(site.rows(range(5))))
    with contextlib.closing(sqlite3.connect(site.work / "workspace.sqlite")) as other:
        assert other.execute("PRAGMA journal_mode = WAL").fetchone() == ("wal",)
        other.execute("SELECT count(*) FROM images").fetchall()
        workspace.name("person_1", "Annabel Lee")
        assert b"Annabel Lee" in (site.work / "workspace.sqlite-wal").read_bytes()
        workspace.erase("Annabel Lee")
        assert not _is_left(site)
    site.open()
    with contextlib.closing(sqlite3.connect(site.work / "workspace.sqlite")) as other:
        assert other.execute("PRAGMA journal_mode").fetchone() == ("delete",)
