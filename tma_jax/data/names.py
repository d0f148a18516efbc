"""What a picture's path says: the field's known names, and the user's own pattern."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from tma_jax.data.tables import column_name
from tma_jax.errors import InputError, require_choice

Labels = dict[str, str]  # some of FIELDS
FIELDS = ("identity", "camera", "track", "frame", "time", "split")

# Whole file names, without their suffix. The group `nobody` marks a distractor.
KNOWN_NAMES = {
    "Market-1501": r"((?P<nobody>0+)|(?P<identity>-1|\d+))_(?P<camera>c\d+)s\d+_.*",
    "MARS": r"(?P<track>((?P<nobody>0000)|(00)?(?P<identity>-1|\d{4}))(?P<camera>c\d)t\d{4})f\d+",
    "DukeMTMC or VeRi": r"(?P<identity>-1|\d{4})_(?P<camera>c\d{1,3})_f?\d+(_x?\d+)?",
    "MSMT17": r"(?P<identity>\d{4})_\d{3}_(?P<camera>\d\d)_\d{4}[a-z]+_\d+_\d+(_ex)?",
    "CUHK03": r"(?P<identity>\d_\d{3})_(?P<camera>\d)_\d\d",
    "GRID": r"((?P<nobody>0000)|(?P<identity>\d{4}))_(?P<camera>\d)(_\d+){5}",
    "iLIDS-VID": r"(?P<camera>cam\d)_person(?P<identity>\d+)(_\d+)?",
}
# In a camera's folder, as in VIPeR's 001_45, PRID450S's img_0001 and PRID 2011's person_0001.
_NUMBERED = re.compile(
    r"[\W_]*(?:img|image|person|pid|id|p)?[\W_]*(\d{1,6})(?:\D.*)?", re.IGNORECASE
)
DATE = re.compile(
    r"(?<!\d)((19|20)\d\d[-_. ]?[01]\d[-_. ]?[0-3]\d|\d\d?([-_.:])\d\d?\3(\d\d|\d{4})(?!\d))"
)
_AFTER_SECONDS = r"s?(?:[-_.,:]?(?P<digits>\d+))?(?:\s?(?P<half>[ap]m)(?![a-z]))?"
# As in 20261224_180005, 24-12-2026 at 6.00.05 PM, 18h00m05s and 1798135205123.
_TIME_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        r"(?P<date>20\d\d\D?[01]\d\D?[0-3]\d|\d\d[-._]\d\d[-._]20\d\d)\D{0,4}"
        r"(?P<hour>[01]\d|2[0-3]|\d(?=\D))\D?(?P<minute>[0-5]\d)\D?(?P<second>[0-5]\d)"
        + _AFTER_SECONDS,
        r"(?<!\d)(?:(?P<date>\d\d[-._]\d\d[-._]\d\d)\D{1,4})?"
        r"(?P<hour>[01]?\d|2[0-3])(?P<mark>[-_.:h])(?P<minute>[0-5]\d)(?:(?P=mark)|m)"
        r"(?P<second>[0-5]\d)(?!\d|(?P=mark)\d\d(?!\d))" + _AFTER_SECONDS,
        r"(?<![\d.])(?P<count>1[2-9]\d{8})[._]?(?P<digits>\d*)",
    )
]
# The folders of a partition, and the values of a column `split`.
SPLITS = {
    name: part
    for part, names in {
        "train": "train training train_all bounding_box_train bbox_train image_train",
        "val": "val valid validation",
        "test": "test testing bbox_test",
        "query": "query probe image_query",
        "gallery": "gallery bounding_box_test image_test",
        "multi_query": "multi_query gt_bbox",
    }.items()
    for name in names.split()
}


def split_named(text: str) -> str:
    return SPLITS.get(re.sub(r"[\s-]+", "_", text.lower()), "")


def known_names(stems: Sequence[str]) -> tuple[str, list[Labels]] | None:
    """The first set whose form all these names have, and what each name says."""
    for source, form in KNOWN_NAMES.items():
        pattern = re.compile(form + r"(\.jpg)?")
        if all(pattern.fullmatch(stem.lower()) for stem in stems):
            return source, [_groups(pattern.fullmatch(stem.lower())) for stem in stems]
    return None


def _groups(found: re.Match | None) -> Labels:
    groups = found.groupdict() if found else {}
    return {name: text for name, text in groups.items() if text}


def numbered_people(stems: Sequence[str], *, any_name: bool) -> list[str]:
    """The number that begins each name, or with `any_name` its first one. A date is nobody.

    7 and 007 are one person, under the first spelling.
    """
    read = re.compile(r"(\d+)").search if any_name else _NUMBERED.fullmatch
    spellings: dict[int, str] = {}

    def person(stem: str) -> str:
        found = read(stem)
        if not found or DATE.match(stem, found.start(1)):
            return ""
        return spellings.setdefault(int(found[1]), found[1])

    return list(map(person, stems))


class TimedName(NamedTuple):
    """A file's name, split around the time in it."""

    before: str
    time: str  # in whole seconds, as `time_column` reads it
    digits: str  # those right after the seconds: a fraction, or a counter
    after: str


def _timed_name(form: re.Pattern, stem: str) -> TimedName | None:
    if not (found := form.search(stem)):
        return None
    parts = found.groupdict("")
    if "count" in parts:
        time = parts["count"]
    else:
        date = parts.get("date", "")
        date = re.sub(r"\D", "" if date[:4].isdecimal() else "-", date)
        clock = f"{parts['hour']}:{parts['minute']}:{parts['second']}{parts['half']}"
        time = f"{date} {clock}".strip()
    return TimedName(stem[: found.start()], time, parts["digits"], stem[found.end() :])


def timed_names(stems: Sequence[str]) -> list[TimedName] | None:
    """By the first form of a time that all these names hold."""
    for form in _TIME_FORMS:
        names = list(itertools.takewhile(bool, (_timed_name(form, stem) for stem in stems)))
        if len(names) == len(stems):
            return list(filter(None, names))
    return None


def frame_times(stems: Sequence[str]) -> list[str]:
    """The time in each file's name, or else its last number."""
    if names := timed_names(stems):
        return [re.sub(r"(?=\D*$)", f".{name.digits or 0}", name.time, count=1) for name in names]
    return [["", *re.findall(r"\d+(?:\.\d+)?", stem)][-1] for stem in stems]


def _expression(template: str) -> str:
    """{field} and * each stand for part of one name. The template fits the end of a path."""
    pieces = [
        f"(?P<{piece[1:-1]}>[^/]+?)" if n % 2 else re.escape(piece).replace(r"\*", "[^/]*?")
        for n, piece in enumerate(re.split(r"(\{\w+\})", template))
    ]
    return rf"(?:^|/){''.join(pieces)}(?:\.\w+)?$"


def by_pattern(names: Sequence[str], pattern: str) -> list[Labels]:
    """`pattern` is a template like {camera}/{identity}_*, or an expression with named groups."""
    try:
        compiled = re.compile(pattern if "(?P<" in pattern else _expression(pattern), re.IGNORECASE)
    except re.error as error:
        raise InputError(f"Cannot read --pattern {pattern!r}: {error}.") from error
    fields = {
        name: "identity" if name == "id" else column_name(name) for name in compiled.groupindex
    }
    for field in list(fields.values()) or [pattern]:
        require_choice("--pattern field", field, FIELDS)
    labels = []
    for name in names:
        if not (found := compiled.search(name)):
            raise InputError(f"{name} does not fit --pattern {pattern!r}.")
        labels.append({field: found[group] or "" for group, field in fields.items()})
    return labels
