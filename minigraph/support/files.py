"""Saving a file so that a crash leaves the old contents or the new, never a part of either."""

import errno
import glob
import io
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

_PARTIAL = ".minigraph-{}.partial"
# These stand for a file that is open already, perhaps for appending.
_OPEN_FILES = re.compile(r"/dev/std(out|err)|(/dev|/proc/\w+)/fd/\d+")
# A partial file is empty between being made and being locked, which takes far less than this.
_SECONDS_TO_LOCK = 60


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` once it is complete and on disk.

    A pipe or a device is not replaced. It is written to once the contents are complete.
    """
    special = os.path.exists(path) and not os.path.isfile(path)
    if special or _OPEN_FILES.fullmatch(os.path.abspath(path)):
        yield (contents := io.BytesIO())
        with open(path, "ab") as stream:
            stream.write(contents.getbuffer())
        return
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    _remove_abandoned(os.path.dirname(target))
    partial = os.path.join(os.path.dirname(target), _PARTIAL.format(os.urandom(6).hex()))
    try:
        with open(partial, "xb") as file:
            with suppress(OSError):  # Where there are no locks, nothing is taken as abandoned.
                _lock(file)
            if os.path.exists(target):
                os.chmod(partial, os.stat(target).st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":
                file.close()
            os.replace(partial, target)
    except OSError as error:
        if error.filename == partial:
            error.filename = os.fspath(path)
        raise
    finally:
        if os.path.exists(partial):
            os.unlink(partial)


def _lock(file: BinaryIO) -> None:
    """Marks a file as in use until it is closed. Windows needs no mark: it deletes no open file."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove_abandoned(folder: str) -> None:
    """Deletes the partial files of writers that were killed, whose locks died with them."""
    for name in glob.glob(_PARTIAL.format("[0-9a-f]" * 12), root_dir=folder):
        with suppress(OSError):
            found = os.stat(partial := os.path.join(folder, name))
            if found.st_size or time.time() - found.st_mtime > _SECONDS_TO_LOCK:
                with open(partial, "r+b") as file:
                    _lock(file)
                os.unlink(partial)
