"""Builds the reference from the docstrings: ./run python docs/build_reference.py"""

import dataclasses
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PACKAGES = """tma_jax tma_jax.workspace tma_jax.sklearn tma_jax.adaptation tma_jax.identity
    tma_jax.selection tma_jax.embedding tma_jax.learners
    tma_jax.learners.tma tma_jax.learners.svm tma_jax.tuning
    tma_jax.benchmark tma_jax.data tma_jax.features tma_jax.evaluation tma_jax.labelling
    tma_jax.numerics"""
# The methods of other classes are not part of the public interface.
_WITH_METHODS = re.compile(r"\.sklearn\.|\.(Adapter|Matcher|NotebookLabeller|Workspace|Live)$")
_FOR_FRONT_ENDS = """holdings model_file link answer has_images erase_tracks start_audit
    write_search picture"""
_SECTION = re.compile(r"^(Args|Attributes|Returns|Raises):\n((?: +.*\n?)+)", re.MULTILINE)
FILE = Path(__file__).with_name("reference.md")


def _signature(name: str, item: Any) -> str:
    """Without annotations, whose text varies with the versions of Python and NumPy."""
    if inspect.isclass(item) and issubclass(item, Exception):
        return name
    shown = []
    for parameter in inspect.signature(item).parameters.values():
        if parameter.kind == parameter.KEYWORD_ONLY and "*" not in shown:
            shown.append("*")
        default, text = parameter.default, "**" * (parameter.kind == parameter.VAR_KEYWORD)
        text += parameter.name
        if default is not parameter.empty:
            plain = default is None or isinstance(default, str | int | float)
            text += f"={default!r}" if plain else f"={getattr(default, '__name__', '...')}"
        shown += [text] * (parameter.name != "self")
    return f"{name}({', '.join(shown)})"


def _section(found: re.Match) -> str:
    entries = re.sub(r"\n +", " ", textwrap.dedent(found[2])).strip()
    if found[1] == "Returns":
        return f"Returns: {' '.join(entries.split())}\n"
    return re.sub(r"^([\w*, ]+):", r"- `\1`:", entries, flags=re.MULTILINE) + "\n"


def _text(name: str, item: Any) -> str:
    if not item.__doc__ or item.__doc__.startswith(f"{name}("):
        raise SystemExit(f"{name} is public, so it needs a docstring.")
    prose, prompt, example = inspect.cleandoc(item.__doc__).partition(">>>")
    prose = re.sub(r"\n\n( +.*\n?)+", lambda code: f"\n\n```{code[0][1:].rstrip()}\n```\n", prose)
    text = _SECTION.sub(_section, prose).strip()
    return f"{text}\n\n```python\n>>>{example}\n```" if prompt else text


def _methods(kind: type, explained: set[Any]) -> Iterator[str]:
    """Those that classes share are explained under the first."""
    shared = []
    owners = [base for base in kind.__mro__ if base.__module__.startswith("tma_jax")]
    members = {name: item for base in owners[::-1] for name, item in vars(base).items()}
    private = _FOR_FRONT_ENDS.split() * (kind.__name__ == "Workspace")
    for name, item in members.items():
        if (
            name[0] == "_"
            or name in private
            or not (inspect.isfunction(item) or isinstance(item, property))
        ):
            continue
        if (name, item.__doc__) in explained:
            shared.append(f"`{name}`")
        else:
            explained.add((name, item.__doc__))
            title = name if isinstance(item, property) else _signature(name, item)
            yield f"**`{title}`**: {_text(name, item)}"
    if shared:
        yield f"As above: {', '.join(shared)}."


def _entry(name: str, item: Any, explained: set[Any]) -> Iterator[str]:
    yield f"### `{name}`"
    if not callable(item):
        yield ", ".join(f"`{value}`" for value in item)
        return
    yield f"`{_signature(name, item)}`"
    yield _text(name, item)
    fields = dataclasses.fields(item) if dataclasses.is_dataclass(item) else ()
    if helped := [field for field in fields if hasattr(field.type, "__metadata__")]:
        yield "\n".join(f"- `{field.name}`: {field.type.__metadata__[0]}" for field in helped)
    if inspect.isclass(item) and _WITH_METHODS.search(f"{item.__module__}.{name}"):
        yield from _methods(item, explained)


def reference() -> str:
    parts = [
        "# Reference",
        "Every public name, from its docstring. The [Python API](api.md) shows how they fit "
        "together. `docs/build_reference.py` writes this page.",
    ]
    explained: set[Any] = set()
    for package in map(importlib.import_module, PACKAGES.split()):
        parts.append(f"## `{package.__name__}`")
        for name in package.__all__:
            if (
                package.__name__ == "tma_jax"
                or name not in importlib.import_module("tma_jax").__all__
            ):
                parts += _entry(name, getattr(package, name), explained)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    FILE.write_text(reference(), encoding="utf-8")
