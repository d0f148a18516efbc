"""`.ci/colab` runs these where the package is not installed, so it imports nothing of ours."""

import re
from pathlib import Path

import nbclient
import nbformat
import pytest

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
OUTCOMES = {
    "adaptation": "assert adapted[-1] > frozen[-1] + 20",
    "functional": """assert whitened > plain + 20
assert min(by_loss["hinge_loss"], by_loss["logistic"]) > max(whitened, by_loss["squared"]) + 5
assert histories.rank[-1, -1].sum() < histories.rank[0, -1].sum()
assert by_selector["mutual best"] > by_selector["random"] + 3""",
    "svm_learners": "assert max(errors.values()) < 5",
    "your_own_images": """from tma_jax.evaluation import evaluate_identities
people = [truth[row["camera"], row["track"]] for row in after]
f1 = [evaluate_identities([r["identity"] for r in rows], people).f1 for rows in (before, after)]
assert f1[1] > max(f1[0], 0.9) and matcher, f1""",
}
IMPORTED_BEFORE = "import jax, matplotlib, numpy, PIL, scipy"
NOTHING_REPLACED = """for module in (jax, matplotlib, numpy, scipy):
    assert module.__version__ == importlib.metadata.version(module.__name__)"""


def test_the_install_cells_are_one():
    assert len({nbformat.read(path, 4).cells[1].source for path in NOTEBOOKS}) == 1


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_on_the_public_interface(path, tmp_path):
    notebook = nbformat.read(path, 4)
    install, source = notebook.cells[1], "\n".join(cell.source for cell in notebook.cells)
    install.source = install.source.replace("file:///content/tma_jax", ROOT.as_uri())
    public = [
        f"assert {set(names.split(', '))} <= set(importlib.import_module({module!r}).__all__)"
        for module, names in re.findall(r"from (tma_jax\.\S+) import (.+)", source)
        if (module, names) != ("tma_jax.learners", "tma")  # A public package of its own.
    ]
    notebook.cells.insert(0, nbformat.v4.new_code_cell(IMPORTED_BEFORE))
    notebook.cells += map(
        nbformat.v4.new_code_cell, [OUTCOMES[path.stem], NOTHING_REPLACED, *public]
    )
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    printed = [
        output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert not re.search(r"(User|Convergence)Warning", "".join(printed))
