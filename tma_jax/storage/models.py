"""Model files: a matcher with its preprocessing and calibration."""

from pathlib import Path
from typing import Any

from tma_jax.features.span import Span
from tma_jax.features.whitening import Basis
from tma_jax.learners.calibration import Calibration
from tma_jax.learners.matcher import Matcher, Part
from tma_jax.learners.metric import Metric
from tma_jax.learners.training import Fitted
from tma_jax.numerics.platt import Platt
from tma_jax.storage.archive import read_archive, write_archive

# The field names of the tuples stored here are part of the format.
_KIND, _VERSION = "tma_jax model", 1


def head_content(head: Fitted) -> dict[str, Any]:
    return {"basis": head.basis._asdict(), "metric": head.metric._asdict(), "report": head.report}


def head_from(content: dict[str, Any]) -> Fitted:
    return Fitted(Basis(**content["basis"]), Metric(**content["metric"]), content["report"])


def save_model(matcher: Matcher, path: str | Path) -> None:
    """Writes one file, atomically, under exactly this name."""
    calibration = matcher.calibration
    content = {
        "method": matcher.method,
        "features": matcher.features,
        "parts": [
            {"span": span._asdict(), "heads": [head_content(head) for head in heads]}
            for span, heads in matcher.parts
        ],
        "calibration": calibration
        and calibration._asdict() | {"platt": calibration.platt._asdict()},
    }
    write_archive(Path(path), _KIND, _VERSION, content)


def load_model(path: str | Path) -> Matcher:
    content = read_archive(Path(path), _KIND, _VERSION)
    parts = [Part(Span(**p["span"]), tuple(map(head_from, p["heads"]))) for p in content["parts"]]
    stored = content["calibration"]
    calibration = stored and Calibration(**stored | {"platt": Platt(**stored["platt"])})
    return Matcher(tuple(parts), content["method"], content["features"], calibration)
