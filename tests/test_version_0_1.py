"""A program that follows the manual of version 0.1.0 still runs.

Its checkpoints are opened in train/test_saver.py, and its models in models/fitting/test_saving.py.
"""

import importlib
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest

from minigraph.models.cli import main

ROOT = Path(__file__).parent.parent
TEXT = Path(__file__).with_name("version_0_1.md").read_text("utf-8")
PROGRAMS = dict(re.findall(r"^## (\S+)\n\n```python\n(.*?)```", TEXT, re.DOTALL | re.MULTILINE))
NAMES = dict(re.findall(r"^- `(.+)`: ([\w\s]+)", TEXT, re.MULTILINE))
# While an example is still shipped word for word, its own test runs it and checks its figures.
SHIPPED = {file.read_text("utf-8") for file in (ROOT / "examples").glob("*.py")}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["program.py"])


@pytest.mark.parametrize("name", [name for name in PROGRAMS if PROGRAMS[name] not in SHIPPED])
def test_a_program_runs_and_its_assertions_hold(name):
    Path("program.py").write_text(PROGRAMS[name], "utf-8")
    runpy.run_path("program.py", run_name="__main__")


def test_the_commands_run():
    shutil.copytree(ROOT / "models" / "data", "models/data")
    commands = re.findall(r"^minigraph (.*)", TEXT, re.MULTILINE)
    assert [main(command.split()) for command in commands] == [0, 0, 0]


@pytest.mark.parametrize("module", NAMES)
def test_every_public_name_is_still_there(module):
    found = importlib.import_module(module)
    assert [name for name in NAMES[module].split() if not hasattr(found, name)] == []
