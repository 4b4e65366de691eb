"""Saving a file so that a crash leaves the old contents or the new, never a part of either."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` once it is complete and on disk."""
    target = os.path.realpath(path)
    partial = os.path.join(os.path.dirname(target), f".minigraph-{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            if os.path.exists(target):
                os.chmod(partial, os.stat(target).st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        if error.filename == partial:
            error.filename = os.fspath(path)
        raise
    finally:
        if os.path.exists(partial):
            os.unlink(partial)
