"""A column of times has one format, and gives the right times or a message."""

import datetime

import numpy as np
import pandas as pd
import pytest

from tests.data.pictures import make_images
from tma_jax import InputError
from tma_jax.data import read_samples
from tma_jax.data.times import read_time, time_column

MOMENT = 1_709_578_785  # 2024-03-04 18:59:45 in UTC
DAY = 86_400


def column(texts, time_format=None):
    cells = texts.split("|")
    return time_column(cells, len(cells), time_format=time_format)


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-04 18:59:45",
        "2024:03:04 18:59:45",
        "2024/3/4 18:59:45",
        "20240304_185945",
        "20240304T185945Z",
        "20240304185945",
        "20240304185945000",
        "20240304185945000000",
        "20240304185945.0",
        "Mon Mar  4 18:59:45 2024",
        "04-Mar-24 18:59:45",
        "2024-03-04_18-59-45",
        "2024-03-04-18-59-45",
        "2024_03_04_18_59_45",
        "2024-03-04 18.59.45",
        "04.03.2024, 18:59:45",
        "4 Mar 2024 18:59:45",
        "March 4, 2024 6:59:45\u202fPM",
        "Mon, 04 Mar 2024 18:59:45 GMT",
        "2024-03-04T20:59:45+02:00",
        "2024-03-04 13:29:45.000000000-0530",
        "2024-03-04 20:59:45 GMT+2",
        "1709578785",
        "1709578785000,0",
        "1.709578785000000000e+09",
    ],
)
def test_one_moment_in_many_formats(text):
    np.testing.assert_array_equal(column(f"{text}||NaT"), [MOMENT, np.nan, np.nan])


@pytest.mark.parametrize(
    ("texts", "time_format", "seconds"),
    [
        ("12/03/2024 18:59:45|13/03/2024 18:59:45", None, [8 * DAY, 9 * DAY]),
        ("03/12/2024 18:59:45|03/13/2024 18:59:45", None, [8 * DAY, 9 * DAY]),
        ("04/03/2024 18:59:45", "day_first", [0]),
        ("3/4/24 6:59 pm|3/4/24 12:59 am", "month_first", [-45, -18 * 3600 - 45]),
        ("2024-03-04 18:59:45|2024-03-04 18:59:45,25", "day_first", [0, 0.25]),
        ("18h59m45 on 4/3/2024", "%Hh%Mm%S on %d/%m/%Y", [0]),
        ("45355.75", "spreadsheet", [-3585]),
    ],
)
def test_the_column_or_the_flag_gives_the_format(texts, time_format, seconds):
    assert (column(texts, time_format) - MOMENT).tolist() == seconds


def test_a_count_since_1970_that_begins_like_a_date_is_a_count():
    assert column("2001010100000000|2001010101000000").tolist() == [2_001_010_100, 2_001_010_101]


def test_a_time_of_day_gets_no_date():
    assert column("9:00:05|10:05:00.5").tolist() == [32_405, 36_300.5]
    assert column("10:05", "%M:%S").tolist() == [605]


@pytest.mark.parametrize(
    ("texts", "time_format", "message"),
    [
        ("04/03/2024 18:59|05/03/2024 18:59", None, "--time_format day_first or month_first"),
        ("13/03/2024 18:59|03/14/2024 18:59", None, "'03/14/2024' is no date in the format of"),
        ("13/03/2024 18:59", "month_first", "do not fit --time_format"),
        ("9:00:05|10:05", None, "'9:00:05' and '10:05' have different formats"),
        ("10:05|10:06", None, "--time_format %H:%M or %M:%S"),
        ("2024-03-04 18:59:45|2024-03-04 18:59:45Z", None, "different formats"),
        ("2024-03-04 18:59:45|17", None, "different formats"),
        ("1709578785|1709578785000", None, "different formats"),
        ("1.70959E+12|1.7096E+12", None, "rounded"),
        ("2,02403E+13", None, "rounded"),
        ("March 4 18:59:45", None, "no number or time"),
        ("Mar 2024 18:59:45", None, "no number or time"),
        ("2024-02-30 18:59:45", None, "no date"),
        ("2024-03-04 18:59:45 EST", None, "pattern as --time_format"),
        ("59:45.3", None, "--time_format"),
        ("inf", None, "no number"),
        ("17", "%H:%M", "does not fit --time_format"),
        ("17", "dayfirst", "choose from day_first"),
    ],
)
def test_what_is_in_doubt_gets_a_message(texts, time_format, message):
    with pytest.raises(InputError, match=message):
        column(texts, time_format)


@pytest.fixture
def table(tmp_path):
    def write(*times):
        rows = [f"{row // 2},{time},{row},1" for row, time in enumerate(times)]
        (tmp_path / "t.csv").write_text("\n".join(["track,time,f0,f1", *rows]))
        return tmp_path / "t.csv"

    return write


def test_a_spreadsheets_dates_are_told_from_seconds_since_midnight(table):
    dates = read_samples(table(45355.79149306, 45355.79150463, "", 45356.79149306))
    np.testing.assert_allclose(dates.times - MOMENT, [0, 1, np.nan, DAY], atol=0.002)
    assert read_samples(table(45355.5, 45358.25)).times.tolist() == [45355.5, 45358.25]
    with pytest.raises(InputError, match="--time_format spreadsheet or seconds"):
        read_samples(file := table(45355.5, 45355.75))
    assert read_samples(file, time_format="seconds").times.tolist() == [45355.5, 45355.75]


@pytest.mark.parametrize(
    ("times", "time_format", "seconds"),
    [
        (["23:59:58", "00:00:01"], None, [0, 3]),
        (["11:59:58 PM", "12:00:01 AM", "1:00:00 AM", "1:00:01 AM"], None, [0, 3, 3602, 3603]),
        (["235958", "000001"], "%H%M%S", [0, 3]),
        (["18:00:00", "23:59:00", "00:01:00", "06:00:00"], None, [0, 21_540, 21_660, 43_200]),
        (["07:00:00", "07:00:01", "22:00:00", "22:00:01"], None, [0, 1, 54_000, 54_001]),
    ],
)
def test_times_of_day_go_on_after_midnight(table, times, time_format, seconds):
    read = read_samples(table(*times), time_format=time_format).times
    assert (read - read[0]).tolist() == seconds


def test_a_track_crosses_midnight_in_a_table_of_a_whole_day(table):
    day = [f"{hour}:{minute}:00" for hour in range(24) for minute in (10, 40)]
    times = read_samples(table(*day, "23:59:58", "00:00:01")).times
    assert (np.diff(times) > 0).all() and times[-1] - times[-2] == 3


def test_crops_that_are_named_by_the_time_of_day(tmp_path):
    make_images(tmp_path, "a/1/23-59-58.png", "a/1/00-00-01.500.png")
    assert read_samples(tmp_path, "tracks").times.tolist() == [DAY + 1.5, DAY - 2]


def test_the_commands_take_the_flag_that_the_message_names(table, tma, tmp_path):
    data = "--data", table("04/03/2024 18:59:45", "04/03/2024 18:59:46")
    assert "--time_format" in tma("inspect", *data, fails=True)
    assert "1 track" in tma("inspect", *data, "--time_format", "day_first")
    work = "--workspace", tmp_path / "work", "--out", tmp_path / "ids.csv"
    said = tma("identify", *work, *data, "--time_format", "day_first", fails=True)
    assert "needs images" in said


def test_each_camera_names_its_frames_in_its_own_way(tmp_path):
    make_images(tmp_path, "a/1/04-03-2024_18-59-45.png", "b/1/20240304_185945.png", "c/1/7.png")
    samples = read_samples(tmp_path, "tracks", time_format="day_first")
    assert samples.times.tolist() == [MOMENT, MOMENT, 7]


@pytest.mark.parametrize(
    "time",
    [
        MOMENT,
        MOMENT * 1e3,
        MOMENT * 10**6,
        np.int64(MOMENT * 10**9),
        np.array(MOMENT * 1e3),
        datetime.datetime(2024, 3, 4, 18, 59, 45),
        datetime.datetime.fromisoformat("2024-03-04 19:59:45+01:00"),
        np.datetime64("2024-03-04T18:59:45", "ns"),
        pd.Timestamp("2024-03-04 18:59:45"),
    ],
)
def test_a_streams_time(time):
    assert read_time(time) == pytest.approx(MOMENT, abs=1e-3)


def test_a_streams_time_may_count_from_its_start():
    spans = [1.5, np.float32(1.5), datetime.timedelta(seconds=1.5), np.timedelta64(1500, "ms")]
    assert [read_time(span) for span in spans] == [1.5] * 4


@pytest.mark.parametrize("time", [np.nan, np.inf, "soon", [1, 2], None, np.float32(MOMENT)])
def test_what_is_no_time_for_a_stream(time):
    with pytest.raises(InputError, match="time"):
        read_time(time)
