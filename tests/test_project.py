"""The project as a whole: its layers, its examples and its manual."""

import ast
import graphlib
import importlib.util
import os
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import minigraph as mg

ROOT = Path(__file__).parent.parent
LAYERS = [
    "core",
    "support",
    "primitives",
    "autodiff",
    "control",
    "ops",
    "compiler",
    "session",
    "train summary gradcheck drawing",
    "tf1",
]
LAYER_OF = {name: at for at, names in enumerate(LAYERS) for name in names.split()}


def imports(file, package):
    tree = ast.parse(file.read_text("utf-8"))
    tree.body = [x for x in tree.body if not ast.unparse(x).startswith("if TYPE_CHECKING")]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def test_imports_point_only_up_the_layers():
    wrong = []
    for file in set((ROOT / "minigraph").rglob("*.py")) - set((ROOT / "minigraph").glob("*.py")):
        parts = file.relative_to(ROOT).with_suffix("").parts
        for name in imports(file, ".".join(parts[:-1])):
            top, _, rest = name.partition(".")
            if (
                top == "minigraph"
                and rest
                and LAYER_OF[rest.partition(".")[0]] > LAYER_OF[parts[1]]
            ):
                wrong.append((file.name, name))
    assert wrong == []


def test_no_modules_import_each_other():
    """An import inside a function counts. One that only a type checker makes does not."""
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
        for file in (ROOT / "minigraph").rglob("*.py")
    }
    needs = {}
    for module, file in files.items():
        names = imports(file, ".".join(file.parent.relative_to(ROOT).parts))
        found = {name if name in files else name.rpartition(".")[0] for name in names}
        needs[module] = found & files.keys() - {module}
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) == len(files)


def test_the_source_has_at_most_30000_lines():
    files = [file for folder in ("minigraph", "models") for file in (ROOT / folder).rglob("*.py")]
    assert sum(len(file.read_text("utf-8").splitlines()) for file in files) <= 30_000


def test_models_use_only_public_names_and_the_plumbing():
    used = {
        name
        for file in (ROOT / "models").rglob("*.py")
        for name in imports(file, ".".join(["minigraph", *file.parent.relative_to(ROOT).parts]))
    }
    inside = {name.split(".")[1] for name in used if name.startswith("minigraph.")}
    assert inside <= {"models", "support", "autodiff", *mg.__all__}


def test_the_reference_has_every_public_name():
    from minigraph import models

    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    modules = [mg, mg.nn, mg.layers, mg.losses, mg.train, mg.summary, models]
    modules += [mg.random, mg.initializers, mg.logging, mg.contrib.layers]
    modules += [mg.nn.rnn_cell, mg.gfile, mg.contrib.framework]
    names = [name for module in modules for name in module.__all__ if hasattr(module, name)]
    assert len(names) == sum(len(module.__all__) for module in modules)
    assert [name for name in names if not re.search(rf"`(\w+\.)?{name}\b", page)] == []


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_its_links_lead_somewhere(page, tmp_path):
    text = page.read_text("utf-8")
    links = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    script = tmp_path / "page.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), "utf-8")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_manuals_minigraph_commands_run(tmp_path):
    text = "".join(page.read_text("utf-8") for page in PAGES)
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    commands = re.findall(r"^(?:.venv/bin/)?(minigraph .*)", blocks, re.MULTILINE)
    shutil.copytree(ROOT / "models" / "data", tmp_path / "models" / "data")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    assert commands
    for command in commands:
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True
        )
        assert done.returncode == 0, (command, done.stderr)


@pytest.mark.parametrize(
    ("example", "holds"),
    [
        # No rule can beat the clouds' own overlap, which leaves 96%.
        ("logistic_regression", lambda found: found["test_accuracy"] > 0.9),
        ("softmax_network", lambda found: found["test_accuracy"] > 0.95 and found["steps"] == 720),
        ("convolutional_network", lambda found: found["test_accuracy"] > 0.95),
        # The noise alone is 0.05.
        ("lstm_forecast", lambda found: found["test_error"] < 0.15 < found["naive_error"] / 5),
        ("differential_equation", lambda found: found["worst_error"] < 0.02),
    ],
)
def test_tf1_style_example(example, holds):
    assert holds(runpy.run_path(str(ROOT / "examples" / f"{example}.py")))


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
    folders = {
        ".".join([package, *file.parent.relative_to(ROOT / folder).parts])
        for package, folder in listed["package-dir"].items()
        for file in (ROOT / folder).rglob("__init__.py")
    }
    # The stand-in for tensorflow goes along as data.
    assert set(listed["packages"]) == folders - {"minigraph.tf1.site.tensorflow"}
