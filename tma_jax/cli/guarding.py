"""Applies the guard for outputs to any command's flags."""

import re
from pathlib import Path

from absl import flags

from tma_jax.guard import require_free

_OUTPUTS = ("out", "plot", "render")
_INPUTS = re.compile(r"data|query|gallery|video|boxes|answers|model|features|(\w+_)?embeddings")


def require_free_outputs(values: flags.FlagValues, *files: Path) -> None:
    """`files` are those that the command writes beside the ones that its flags name."""
    given = values.flag_values_dict()
    paths = {name: value for name, value in given.items() if isinstance(value, str)}
    outputs = [Path(paths[name]) for name in _OUTPUTS if name in paths]
    require_free([*outputs, *files], (paths[name] for name in paths if _INPUTS.fullmatch(name)))
