"""The course notebook runs in a real kernel, and its own assertions hold the engine to ours."""

from pathlib import Path

import pytest

nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
for package in ("ipykernel", "matplotlib", "pygraphviz", "sympy"):
    pytest.importorskip(package)


def test_the_notebook_runs_and_shows_what_it_says(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))  # So that the kernel is this Python's.
    notebook = nbformat.read(Path(__file__).parent.parent / "examples" / "course.ipynb", 4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=120)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]

    def shown(code, kind):
        (cell,) = [cell for cell in cells if code in cell.source]
        return cell.outputs[-1].data[kind]

    (engine,) = [cell.source for cell in cells if cell.source.startswith("class Node")]
    assert len(engine.splitlines()) <= 100
    assert "<iframe" in shown(".steps()", "text/html")
    assert all(f">{x}<" in shown("gradient_nodes", "image/svg+xml") for x in ("error", "∂loss/∂w"))
    assert r"\sum_{i=0}^{n - 1}" in shown("to_sympy", "text/latex")
    assert "passed" in shown("cubic.analytic_gradient", "text/plain")
    assert "is transposed" in shown("def dense(", "text/plain")
    assert "wrong gradient" in shown("def sigmoid", "text/plain")
    assert "not finite" in shown("def softplus", "text/plain")
