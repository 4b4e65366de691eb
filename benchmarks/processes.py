"""Timing a script in a process of its own."""

import os
import subprocess
import sys
import time
from pathlib import Path


def process_output(*arguments):
    """The seconds that `python ARGUMENTS` takes, and the last line that it prints."""
    # NumPy comes with its bytecode, so minigraph may keep its own too.
    options = {"env": os.environ | {"PYTHONDONTWRITEBYTECODE": ""}, "cwd": Path(__file__).parent}
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    done = subprocess.run(command, check=True, capture_output=True, text=True, **options)
    return time.perf_counter() - start, done.stdout.strip().rpartition("\n")[2]
