import ast
import importlib
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import tma_jax
from tma_jax.cli import main

ROOT = Path(__file__).parents[1]
LAYERS = """numerics data features video embedding learners identity evaluation linking selection
    adaptation storage tuning workspace benchmark labelling cli"""
TOOL = ("video", "linking", "workspace", "labelling")
PAPERS = {"embedding", "learners", "selection", "adaptation", "benchmark", "tuning", "sklearn"}
BLIND = ("identity", "linking", "selection", "evaluation")


def module_name(file):
    return ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_name(file): file for file in (ROOT / "tma_jax").rglob("*.py")}


def imports(source):
    """The modules of this project that some source imports, in any form and at any depth."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            names |= {name if name in MODULES else node.module for name in inner}
    return names & MODULES.keys()


def layers_used(source):
    """A name from the top level counts for the package that defines it."""
    modules = imports(source)
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module == "tma_jax":
            modules |= {getattr(getattr(tma_jax, a.name), "__module__", "") for a in node.names}
    return {name.split(".")[1] for name in modules if "." in name}


def test_the_layering_check_sees_every_form_of_import():
    source = "from tma_jax import cli, Adapter\nimport tma_jax.tuning.core"
    assert layers_used(source) == {"cli", "adaptation", "tuning"}


def test_packages_import_only_from_those_above_them():
    layers = LAYERS.split()
    for place, layer in enumerate(layers):
        forbidden = {*layers[place + 1 :], *["learners"] * (layer in BLIND)}
        for file in (ROOT / "tma_jax" / layer).rglob("*.py"):
            assert not layers_used(file.read_text()) & forbidden, file


def test_the_tool_imports_the_papers_packages_in_one_module_only():
    importing = [
        file.relative_to(ROOT).as_posix()
        for layer in TOOL
        for file in (ROOT / "tma_jax" / layer).rglob("*.py")
        if layers_used(file.read_text()) & PAPERS
    ]
    assert importing == ["tma_jax/workspace/learning.py"]


def test_identifying_loads_none_of_the_papers_packages(tmp_path):
    program = f"""
import sys, tma_jax
from tma_jax.data import draw_scene
draw_scene(3, shots=2).save_tracks("day", frames=2)
with tma_jax.open_workspace("work") as workspace:
    workspace.add("day")
    assert len(workspace.identify("ids.csv")) == 6
    workspace.questions.propose(1)
print(sorted({PAPERS} & {{name.split(".")[1] for name in sys.modules if "tma_jax." in name}}))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.stdout.strip() == b"[]", done.stderr


def test_no_command_imports_another():
    commands = {f"tma_jax.cli.{name}" for name in main._COMMANDS}
    for name in commands:
        assert not imports(MODULES[name].read_text()) & commands, name


def test_the_wheel_holds_every_file(tmp_path):
    ignored = shutil.ignore_patterns(".*", "out", "build", "__pycache__", "*.egg-info")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source]
    subprocess.run(command, check=True, capture_output=True)
    files = {f.relative_to(source).as_posix() for f in source.glob("tma_jax/**/*") if f.is_file()}
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in files if "__pycache__" not in name} <= set(wheel.namelist())


@pytest.mark.parametrize(
    "name",
    ["tma_jax", *(f"tma_jax.{name}" for name in [*LAYERS.split(), "learners.tma", "learners.svm"])],
)
def test_public_names_are_in_the_manual(name):
    manual = (ROOT / "docs" / "api.md").read_text()
    code = re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL)
    words = set(re.findall(r"\w+", " ".join(code)))
    assert set(getattr(importlib.import_module(name), "__all__", [])) <= words


def test_generic_code_names_no_learner():
    for layer in ("adaptation", "workspace", "labelling"):
        for file in (ROOT / "tma_jax" / layer).rglob("*.py"):
            assert not re.search(r"learners\.(tma|svm)|\"(tma|xqda|euclidean)\"", file.read_text())


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_manuals_page_on_the_functional_interface_runs(capsys):
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/functional.md").read_text(), re.DOTALL
    )
    names = {}
    exec("\n".join(blocks), names)
    pure = names["rank1"](names["sweep"])[0]
    assert abs(pure - names["by_fit"]) < 2 and pure > 60
    mine, plain = (names[name]["stages"][-1] for name in ("results", "baseline"))
    assert mine["rank1"] > plain["rank1"] + 20
    assert mine["labelled_percent"] < 10
    assert names["gain"].low > 0 and names["path"].converged.all()
    assert names["log_scales"][:6].max() < names["log_scales"][6:].mean() - 0.5
    assert np.diff(names["trials"].cmc[:, :, 0].mean(axis=0)) > 0
