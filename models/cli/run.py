"""`minigraph run`: Python itself runs the script, and finds minigraph under the name tensorflow."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import minigraph as mg


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [PYTHON'S OPTIONS] SCRIPT [ARGS ...]"
    parser.add_argument("words", nargs="+", metavar="SCRIPT", help="the program, or -m MODULE")


def run(options: argparse.Namespace) -> None:
    """Become `python SCRIPT ARGS`. Workers and other child processes inherit the search path."""
    folders = [str(Path(mg.__file__).parent / "tf1" / "site"), os.environ.get("PYTHONPATH")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, folders))}
    command = [sys.executable, *options.words]
    if os.name == "nt":
        # There `exec` starts another process, and does not wait for it.
        sys.exit(subprocess.call(command, env=environment))
    os.execve(sys.executable, command, environment)
