"""Times as people and programs write them, as numbers.

A column has one format, which every row must fit. Nothing comes from today's date or from this
computer's time zone: a date without a zone is taken as UTC.
"""

import contextlib
import datetime
import math
import re
from typing import Any

import numpy as np

from tma_jax.data.arrays import as_array
from tma_jax.data.samples import text_column
from tma_jax.data.tables import MISSING, is_number
from tma_jax.data.tracks import DAY, frames_in_order, is_date, spans
from tma_jax.errors import InputError, require_choice

TIME_FORMATS = ("day_first", "month_first", "seconds", "spreadsheet")
TIME_FORMAT_HELP = (
    f"How times are written: {', '.join(TIME_FORMATS)}, or a pattern like '%d/%m/%Y %H:%M'."
)
# Seconds, milliseconds, microseconds and nanoseconds since 1970 are known by falling in this range.
_RECENT, _UNITS = (1.2e9, 2.2e9), (1, 1e3, 1e6, 1e9)
# A spreadsheet counts days. These are its numbers for 1970, and for the years 2009 to 2064.
_SPREADSHEET_1970, _SPREADSHEET_RECENT = 25_569, (40_000, 60_000)
# Gaps between times of day, in seconds.
_BRIEF_GAP, _LONG_GAP, _DAYTIME_GAP = 600, 3600, 18 * 3600
_DATE_FORMATS = (
    *(f"%Y{mark}%m{mark}%d" for mark in ("-", "/", ":", ".", "_", "")),
    *(f"%d{mark}%m{mark}{year}" for mark in "./-" for year in ("%Y", "%y")),
    *(f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%Y", "%y")),
    *("%y/%m/%d", "%y-%m-%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%a, %d %b %Y", "%b %d %Y", "%B %d %Y", "%b %d, %Y", "%B %d, %Y"),
)
_ALL_DIGITS = re.compile(
    r"(20\d\d[01]\d[0-3]\d)(\d{4}(?:\d\d)?)(?:(?<=\d{14})[.,]?((?<=[.,])\d+|\d{3}|\d{6}))?"
)
_CTIME = re.compile(r"^[A-Z]\w\w ([A-Z]\w\w \d+) ([\d:]+) (\d{4})$")
_DATE_ALONE = re.compile(r"(?P<date>\d{1,4}([-/.])\d\d?\2\d{1,4})")
_CLOCK_ALONE = re.compile(
    r"(?P<hour>\d+):(?P<minute>[0-5]\d)(:(?P<second>[0-5]\d)([.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>[ap]m)?",
    re.IGNORECASE,
)
_DATE_AND_CLOCK = re.compile(
    r"(?P<date>\d{8}|(\w+, )?([a-z\d]+,?[-/:._ ]){2}\d+),?[ T_-]"
    r"(?P<hour>[01]?\d|2[0-3])(?P<mark>[:._-]?)(?P<minute>[0-5]\d)"
    r"((?P=mark)(?P<second>[0-5]\d|60)([.,_](?P<fraction>\d+))?)? ?(?P<half>[ap]m)?"
    r" ?(?P<zone>Z|UTC|GMT|(UTC|GMT)?(?P<sign>[-+])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?)?",
    re.IGNORECASE,
)
_Parts = dict[str, str]


def _in_seconds(number: float) -> float:
    return next((number / u for u in _UNITS if _RECENT[0] < number / u < _RECENT[1]), number)


def _is_plain_number(text: str) -> bool:
    return is_number(text) and not _ALL_DIGITS.fullmatch(text)


def _two_formats(name: str, first: str, second: str) -> InputError:
    return InputError(f"{name}: {first!r} and {second!r} have different formats. Write all alike.")


def _numbers(texts: list[str], name: str) -> np.ndarray:
    mantissas = [re.fullmatch(r"([\d.,]+)e\+(09|[1-9]\d)", text.lower()) for text in texts]
    if any(mantissas) and all(len(found[1]) <= 10 for found in mantissas if found):
        raise InputError(
            f"{name}: {next(filter(None, mantissas))[0]!r} has been rounded, as spreadsheets do. "
            "Export the times again with all their digits."
        )
    numbers = np.array([text.replace(",", ".") for text in texts], float)
    recent = {u: (numbers > u * _RECENT[0]) & (numbers < u * _RECENT[1]) for u in _UNITS}
    examples = {unit: texts[rows.argmax()] for unit, rows in recent.items() if rows.any()}
    if len(examples) > 1:
        raise _two_formats(name, *list(examples.values())[:2])
    return numbers / next(iter(examples), 1)


def _parts(text: str, name: str) -> _Parts:
    parted = text
    if digits := _ALL_DIGITS.fullmatch(text):
        parted = f"{digits[1]}T{digits[2]}" + (f".{digits[3]}" if digits[3] else "")
    parted = _CTIME.sub(r"\1 \3 \2", " ".join(parted.split()))
    for form in (_DATE_ALONE, _CLOCK_ALONE, _DATE_AND_CLOCK):
        if found := form.fullmatch(parted):
            return {part: value for part, value in found.groupdict().items() if value}
    raise InputError(
        f"{name}: {text!r} is no number or time like 2026-12-24 18:00:05. For any other format, "
        "pass a pattern as --time_format."
    )


def _clock_seconds(parts: _Parts) -> float:
    """Since midnight in UTC."""
    hour = int(parts.get("hour", 0))
    if "half" in parts:
        hour = hour % 12 + (12 if parts["half"].lower() == "pm" else 0)
    offset = 60 * int(parts.get("hours", 0)) + int(parts.get("minutes", 0))
    minute = int(parts.get("minute", 0)) + (offset if parts.get("sign") == "-" else -offset)
    return 3600 * hour + 60 * minute + float(f"{parts.get('second', 0)}.{parts.get('fraction', 0)}")


def _timestamp(moment: datetime.datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()


def _by_pattern(text: str, pattern: str) -> float:
    moment = datetime.datetime.strptime(text, pattern)
    if moment.year == 1900:  # It stands for "no year".
        return (moment.replace(tzinfo=None) - datetime.datetime(1900, 1, 1)).total_seconds()
    return _timestamp(moment)


def _midnights(dates: list[str], name: str, time_format: str | None) -> dict[str, float]:
    """By the one format that all these dates fit."""
    readings: dict[str, dict[str, float]] = {form: {} for form in _DATE_FORMATS}
    for date in dates:
        for form, reading in readings.items():
            with contextlib.suppress(ValueError):
                reading[date] = _by_pattern(date, form)
        readings = {form: reading for form, reading in readings.items() if date in reading}
        if not readings:
            like = "" if date == dates[0] else f" in the format of {dates[0]!r}"
            raise InputError(f"{name}: {date!r} is no date{like}. See --time_format.")
    # A date that begins with its year or names its month is in no doubt, whatever the flag says.
    first = {"day_first": "%d", "month_first": "%m"}.get(time_format or "", "")
    chosen = [
        reading
        for form, reading in readings.items()
        if form.startswith((first, "%Y")) or "%m" not in form
    ]
    if not chosen:
        raise InputError(f"{name}: these dates do not fit --time_format {time_format}.")
    if any(reading != chosen[0] for reading in chosen):
        raise InputError(
            f"{name}: in {dates[0]!r}, day and month could be either way round. Pass --time_format "
            "day_first or month_first, or a pattern like '%y/%m/%d %H:%M'."
        )
    return chosen[0]


def _written_times(texts: list[str], name: str, time_format: str | None) -> np.ndarray:
    rows = [_parts(text, name) for text in texts]
    first = rows[0]
    for text, row in zip(texts, rows, strict=True):
        if (row.keys() ^ first.keys()) & {"date", "hour", "second", "half", "zone"}:
            raise _two_formats(name, texts[0], text)
    seconds = np.array([_clock_seconds(row) for row in rows])
    if "date" in first:
        midnights = _midnights(list(dict.fromkeys(row["date"] for row in rows)), name, time_format)
        return seconds + [midnights[row["date"]] for row in rows]
    if not first.keys() & {"second", "half"}:
        raise InputError(
            f"{name}: {texts[0]!r} may be hours and minutes, or minutes and seconds. Pass "
            "--time_format %H:%M or %M:%S."
        )
    return seconds


def _read(texts: list[str], name: str, time_format: str | None) -> np.ndarray:
    if time_format and "%" in time_format:
        try:
            return np.array([_by_pattern(text, time_format) for text in texts])
        except (ValueError, re.error) as error:
            raise InputError(f"{name} does not fit --time_format: {error}.") from error
    numeric = [_is_plain_number(text) for text in texts]
    if all(numeric):
        return _numbers(texts, name)
    if any(numeric):
        raise _two_formats(name, texts[numeric.index(True)], texts[numeric.index(False)])
    if time_format in ("seconds", "spreadsheet"):
        raise InputError(f"{name}: {texts[0]!r} does not fit --time_format {time_format}.")
    return _written_times(texts, name, time_format)


def _are_days(times: np.ndarray, tracks: np.ndarray, name: str) -> bool:
    """Seconds since midnight can look like a spreadsheet's dates. The tracks' lengths tell."""
    low, high = _SPREADSHEET_RECENT
    if not ((times > low) & (times < high)).all() or not (times % 1).any():
        return False
    _, starts, ends = spans(tracks, times)
    longest = np.max(ends - starts)
    if longest >= 1:
        return False
    if longest < 1 / 24 and (times != times.round(3)).any():
        return True
    raise InputError(
        f"{name}: {times[0]} may be a spreadsheet's date, or seconds. Pass --time_format "
        "spreadsheet or seconds."
    )


def _over_midnight(seconds: np.ndarray) -> np.ndarray:
    """Times of day. If they lie around midnight, those before their longest gap are a day later."""
    ordered = np.sort(seconds)
    gaps = np.diff(ordered, append=ordered[-1])
    at_midnight = DAY - (ordered[-1] - ordered[0])
    goes_on = at_midnight < _BRIEF_GAP and gaps.max() > _LONG_GAP
    if goes_on or gaps.max() > _DAYTIME_GAP:
        return seconds + DAY * (seconds <= ordered[gaps.argmax()])
    return seconds


def _times_of_day(seconds: np.ndarray, tracks: np.ndarray | None) -> np.ndarray:
    """Even in a column that fills the whole day, a track may cross midnight."""
    seconds = _over_midnight(seconds)
    if tracks is not None and np.ptp(seconds) > _DAYTIME_GAP:
        for rows in frames_in_order(np.unique(tracks, return_inverse=True)[1], seconds):
            seconds[rows] = _over_midnight(seconds[rows])
    return seconds


def time_column(
    values: Any,
    size: int,
    name: str = "time",
    time_format: str | None = None,
    tracks: np.ndarray | None = None,
) -> np.ndarray:
    """Frame numbers, seconds or dates as numbers. Dates are seconds since 1970; NaN is unknown.

    Numbers are taken for a spreadsheet's dates only by `time_format`, or if `tracks` show it.
    """
    if time_format and "%" not in time_format:
        require_choice("--time_format", time_format, [*TIME_FORMATS, "a pattern with %"])
    given = as_array(values, name)
    if given.dtype.kind == "M":
        values = np.datetime_as_string(given, "us")
    elif given.dtype.kind == "m":
        values = given / np.timedelta64(1, "s")
    texts = text_column(values, size, name)
    known = np.array([text.lower() not in MISSING for text in texts.tolist()], bool)
    times = np.full(size, np.nan)
    if not known.any():
        return times
    times[known] = _read(texts[known].tolist(), name, time_format)
    is_clock = "%" in (time_format or "") or not is_number(texts[known][0])
    if is_clock and times[known].min() >= 0 and times[known].max() < DAY:
        times[known] = _times_of_day(times[known], None if tracks is None else tracks[known])
    if given.dtype == np.float32 and is_date(times).any():
        raise InputError(f"{name}: float32 rounds a date to two minutes. Use float64.")
    if time_format == "spreadsheet" or (
        not time_format
        and tracks is not None
        and is_number(texts[known][0])
        and _are_days(times[known], tracks[known], name)
    ):
        return ((times - _SPREADSHEET_1970) * DAY).round(3)
    return times


def read_time(time: Any) -> float:
    """One frame's time in seconds, by the rules of `time_column`, which is slower."""
    if isinstance(time, np.datetime64):
        seconds = (time - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    elif isinstance(time, datetime.datetime):
        seconds = _timestamp(time)
    elif isinstance(time, datetime.timedelta):
        seconds = time.total_seconds()
    elif isinstance(time, float):
        seconds = _in_seconds(time)
    else:
        seconds = time_column(time, 1)[0] if as_array(time, "time").size == 1 else math.nan
    if not math.isfinite(seconds):
        raise InputError(f"time is one number of seconds, or a date, not {time!r}.")
    return float(seconds)
