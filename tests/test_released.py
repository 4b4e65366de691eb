"""A program that follows the manual of a released version still runs, and its checkpoints open.

Those of 0.1.0 are opened in train/test_saver.py, and saved models in models/fitting/test_saving.py.
"""

import importlib
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import released_model
from conftest import python

import minigraph as mg
from minigraph.models.cli import main

ROOT = Path(__file__).parent.parent
TEXTS = {file.stem: file.read_text("utf-8") for file in sorted(ROOT.glob("tests/version_*.md"))}
PROGRAMS = {
    f"{version} {name}": code
    for version, text in TEXTS.items()
    for name, code in re.findall(r"^## (\S+)\n\n```python\n(.*?)```", text, re.DOTALL | re.M)
}
# While a program is still shipped word for word, its own test runs it.
PAGES = (file.read_text("utf-8") for file in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
SHIPPED = {"\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)) for page in PAGES}
SHIPPED |= {file.read_text("utf-8") for file in (ROOT / "examples").glob("*.py")}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["program.py"])


@pytest.mark.parametrize("name", [name for name in PROGRAMS if PROGRAMS[name] not in SHIPPED])
def test_a_program_runs_and_its_assertions_hold(name):
    Path("program.py").write_text(PROGRAMS[name], "utf-8")
    if "LocalCluster" in PROGRAMS[name]:  # Its workers import the main script.
        python(Path("program.py"))
    else:
        runpy.run_path("program.py", run_name="__main__")


@pytest.mark.parametrize("version", TEXTS)
def test_the_commands_run(version):
    shutil.copytree(ROOT / "models" / "data", "models/data")
    commands = re.findall(r"^minigraph ([^>\n]*)", TEXTS[version], re.MULTILINE)
    assert {main(shlex.split(command)) for command in commands} == {0}


@pytest.mark.parametrize("version", TEXTS)
def test_every_public_name_is_still_there(version):
    for module, names in re.findall(r"^- `(.+)`: ([\w\s]+)", TEXTS[version], re.MULTILINE):
        found = importlib.import_module(module)
        assert [name for name in names.split() if not hasattr(found, name)] == []


def test_training_goes_on_from_a_checkpoint_as_it_did_in_0_2_0(path):
    (loss, step), session = released_model.build(), mg.Session(**path)
    mg.train.Saver().restore(session, released_model.CHECKPOINT)
    losses = [session.run([loss, step])[0] for _ in range(3)]
    np.testing.assert_allclose(losses, [3.5771286, 2.7211308, 4.128418], rtol=1e-4)
    total = sum(np.abs(x).sum() for x in session.run(mg.global_variables()))
    assert total == pytest.approx(63.21482, rel=1e-3)
