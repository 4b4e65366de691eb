"""Keeps compiled kernels between runs of a program, in a folder of the user's own.

Numba does the saving and loading, but it trusts its files, and damaged machine code could give
wrong answers. So each kernel's files are sealed with a hash. Whatever goes wrong here, the kernel
is simply compiled again.
"""

import hashlib
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from ..extras import require
from ..files import atomic_write

MAX_KERNELS = 2000
_Native: TypeAlias = Callable[[int], int]


def folder() -> Path:
    chosen = os.environ.get("MINIGRAPH_CACHE_DIR")
    return Path(chosen or require("platformdirs", "The kernel cache").user_cache_dir("minigraph"))


def compiled_through_cache(
    name: str, source: str, dispatcher: Callable[[str, bool], Any], build: Callable[[Any], _Native]
) -> _Native:
    """`dispatcher(file, on_disk)` makes a Numba function, and `build` compiles or loads it."""
    # A bad file can make Numba's unpickling raise anything. A fault of ours recurs below.
    with suppress(Exception):
        file = _source_file(name, source)
        function = dispatcher(str(file), True)
        saved, seal = Path(function.stats.cache_path), file.with_name("seal")
        intact = seal.exists() and seal.read_bytes() == _digest(saved)
        if not intact:
            for stale in saved.glob("*.nb[ic]"):
                stale.unlink()
        result = build(function)
        if not function.stats.cache_hits:
            with suppress(OSError), atomic_write(seal) as out:
                out.write(_digest(saved))
        return result
    return build(dispatcher(f"<{name}>", False))


def _source_file(name: str, source: str) -> Path:
    """Numba caches only functions that have a real file."""
    root = folder()
    file = root / name / "kernel.py"
    if not file.exists():
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        kernels = sorted(root.glob("kernel_" + "[0-9a-f]" * 32), key=os.path.getmtime)
        for old in kernels[:-MAX_KERNELS]:
            shutil.rmtree(old, ignore_errors=True)
        file.parent.mkdir(exist_ok=True)
        with atomic_write(file) as out:
            out.write(source.encode())
    return file


def _digest(saved: Path) -> bytes:
    files = sorted(saved.glob("*.nb[ic]"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()
