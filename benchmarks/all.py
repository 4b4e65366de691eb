"""Runs the benchmarks in turn, beside whichever peers are installed. It takes about an hour.

python benchmarks/all.py
"""

import subprocess
import sys
from pathlib import Path

for name in (
    "steps",
    "limits",
    "scripts",
    "published",
    "tf1_programs",
    "cliffs",
    "overheads",
    "fits",
    "coverage_of_intervals",
    "dask_fit",
):
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
