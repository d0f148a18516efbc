"""What a picture's path says: the field's known names, and the user's own pattern."""

import re
from collections.abc import Sequence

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


def frame_time(stem: str) -> str:
    """A date and time in a file's name, or else its last run of digits."""
    date = re.search(r"(20\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)(?:\D?(\d+))?", stem)
    if date:
        return "{}-{}-{}T{}:{}:{}.{}".format(*date.groups("0"))
    if date := re.search(r"(\d\d([-.])\d\d\2(?:20\d\d))\D(\d\d)\D?(\d\d)\D?(\d\d)", stem):
        return "{0} {2}:{3}:{4}".format(*date.groups())  # The column shows which is the day.
    return ["", *re.findall(r"\d+(?:\.\d+)?", stem)][-1]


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
