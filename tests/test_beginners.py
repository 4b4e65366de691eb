"""What a newcomer meets first: an editor, `dir`, and the errors for the usual slips."""

import json
import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

import minigraph as mg

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    ("slip", "cure"),
    [
        (lambda x: mg.relu(x), "Use mg.nn.relu"),
        (lambda x: mg.sum(x), "Use mg.reduce_sum"),
        (lambda x: mg.AdamOptimizer(), "Use mg.train.AdamOptimizer"),
        (lambda x: x.T, "Use mg.transpose"),
        (lambda x: x.sum(), "Use mg.reduce_sum"),
        (lambda x: x.backward(), "Use mg.gradients"),
    ],
)
def test_a_name_from_another_library_gets_ours(slip, cure):
    with pytest.raises(AttributeError, match=cure + "$"):
        slip(mg.placeholder(mg.float32))


@pytest.mark.parametrize(
    ("slip", "cure"),
    [
        (lambda x: mg.Session().run(mg.train.AdamOptimizer()), "optimizer.minimize(loss)"),
        (lambda x: mg.Variable(0.5, "w"), "name='w'"),
        (lambda x: mg.Variable(0) * x, "Variable(0.0), not Variable(0)"),
        (lambda x: x * mg.Variable(0), "Variable(0.0), not Variable(0)"),
        (lambda x: np.array([0.5]) * mg.Variable(0), "Variable(0.0), not Variable(0)"),
    ],
)
def test_a_slip_gets_its_cure(slip, cure):
    with pytest.raises(mg.errors.DTypeError, match=re.escape(cure)):
        slip(mg.placeholder(mg.float32))


def test_dir_shows_just_the_public_names():
    members = [getattr(mg, name) for name in dir(mg)] + [mg.contrib.layers, mg.contrib.opt]
    modules = [x for x in members if isinstance(x, ModuleType) and x is not mg.compat]
    assert {mg.nn, mg.train, mg.layers} <= set(modules)
    for module in modules:
        assert [x for x in dir(module) if not x.startswith("_")] == sorted(module.__all__)
    assert {"Saver", "AdamOptimizer"} <= set(dir(mg.train))
    assert {"np", "core", "ops", "TYPE_CHECKING"}.isdisjoint(dir(mg))


@pytest.mark.parametrize("in_the_clone", [False, True])
def test_python_dash_m(in_the_clone, tmp_path):
    command = [sys.executable, "-m", "minigraph", "--version"]
    printed = subprocess.check_output(command, cwd=ROOT if in_the_clone else tmp_path, text=True)
    assert printed == f"minigraph {mg.__version__}\n"


def mypy_errors(folder):
    done = subprocess.run([sys.executable, "-m", "mypy", "."], cwd=folder, capture_output=True)
    return re.findall(r"^(\w+)\.py:\d+: error: (.*)", done.stdout.decode(), re.MULTILINE)


def pyright_errors(folder):
    command = [sys.executable, "-m", "pyright", "--outputjson", "--pythonpath", sys.executable, "."]
    found = json.loads(subprocess.run(command, cwd=folder, capture_output=True).stdout)
    errors = [x for x in found["generalDiagnostics"] if x["severity"] == "error"]
    return [(Path(x["file"]).stem, x["message"]) for x in errors]


@pytest.mark.parametrize(
    ("checker", "errors"), [("mypy", mypy_errors), ("pyright", pyright_errors)]
)
def test_a_type_checker_accepts_the_manual_and_catches_a_typo(checker, errors, tmp_path):
    pytest.importorskip(checker)
    if any(name.startswith("__editable___minigraph") for name in sys.modules):
        pytest.skip("needs the README's install: a checker cannot follow a plain `pip install -e`")
    for number, page in enumerate([ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]):
        programs = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
        name = re.sub(r"\W", "_", f"page{number}_{page.stem}")
        (tmp_path / f"{name}.py").write_text("\n".join(programs), "utf-8")
    (tmp_path / "typo.py").write_text("import minigraph as mg\n\nmg.reduce_meen([1.0])\n")
    found = errors(tmp_path)
    assert [file for file, _ in found] == ["typo"], found
    assert "reduce_meen" in found[0][1]
