import importlib
import re
from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
OUTCOMES = {
    "adaptation": "assert adapted[-1] > frozen[-1] + 20",
    "svm_learners": "assert max(errors.values()) < 5",
    "your_own_images": "assert scores[0].argmax() == 40 and matcher.calibration",
}


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_notebook_runs_on_the_public_interface(path, tmp_path):
    notebook = nbformat.read(path, 4)
    source = "\n".join(cell.source for cell in notebook.cells)
    for module, names in re.findall(r"from (tma_jax\S*) import (.+)", source):
        assert set(names.split(", ")) <= set(importlib.import_module(module).__all__)
    notebook.cells.append(nbformat.v4.new_code_cell(OUTCOMES[path.stem]))
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
