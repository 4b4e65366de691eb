"""Which files in a folder are checkpoints, and the record of the latest, called "checkpoint".

TensorFlow keeps a file of that name too. Where another's is in the way, ours takes another name.
"""

import json
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from ..support.errors import CheckpointError
from ..support.files import atomic_write

FORMAT = "minigraph checkpoint"
_OTHER_NAME = ".minigraph"
_MAX_RECORD_BYTES = 2**26


class CheckpointState(NamedTuple):
    model_checkpoint_path: str
    all_model_checkpoint_paths: list[str]
    """Those that the Saver which wrote the latest was keeping, oldest first."""


def file_of(path: str | os.PathLike[str]) -> str:
    return os.fspath(path).removesuffix(".npz") + ".npz"


def _start_of(file: str, size: int) -> bytes:
    """Its first bytes. What is missing, or is not a plain file, has none."""
    if not os.path.isfile(file):
        return b""
    with open(file, "rb") as opened:
        return opened.read(size)


def is_ours(file: str) -> bool:
    return FORMAT.encode() in _start_of(file, 512)


def is_anothers(file: str) -> bool:
    """Whether this is a file with contents that is no checkpoint, not even a damaged one."""
    return bool(_start_of(file, 1)) and not is_ours(file)


def write_record(folder: str, latest_filename: str | None, kept: Sequence[str]) -> None:
    names = [os.path.basename(path) for path in kept]
    with atomic_write(_record_in(folder, latest_filename)[1]) as file:
        file.write(json.dumps({"latest": names[-1], "all": names}).encode())


def _record_in(folder: str | os.PathLike[str], latest_filename: str | None) -> tuple[str, str]:
    """The usual path of the record, and the one that is in use."""
    usual = os.path.join(folder, latest_filename or "checkpoint")
    taken = os.path.exists(usual + _OTHER_NAME) or (os.path.exists(usual) and not _names(usual))
    return usual, usual + _OTHER_NAME * taken


def _names(record: str) -> list[str]:
    """The checkpoints that a record lists, the latest last. None at all if it is not a record."""
    try:
        fields = json.loads(_start_of(record, _MAX_RECORD_BYTES))
        names = [*fields.get("all", [])[:-1], fields["latest"]]
    except (ValueError, LookupError, TypeError, AttributeError):
        return []
    ours = set(fields) <= {"latest", "all"} and all(isinstance(name, str) for name in names)
    return names if ours else []


def _tensorflows_names(record: str) -> list[str]:
    """`_names` for TensorFlow's record, which is a protocol buffer as text."""
    text = _start_of(record, _MAX_RECORD_BYTES)
    latest, every = (
        re.findall(rb'^%b: "((?:[^"\\\n]|\\[0-3][0-7]{2}|\\["\'\\nrt])*)"\s*$' % key, text, re.M)
        for key in (b"model_checkpoint_path", b"all_model_checkpoint_paths")
    )
    names = latest and [*(x for x in every if x != latest[0]), latest[0]]
    return [os.fsdecode(x.decode("unicode_escape").encode("latin-1")) for x in names]


def get_checkpoint_state(
    checkpoint_dir: str | os.PathLike[str], latest_filename: str | None = None
) -> CheckpointState | None:
    """What a folder's record says, or None if it has none. Ours comes before TensorFlow's."""
    usual, record = _record_in(checkpoint_dir, latest_filename)
    found = next(filter(os.path.isfile, [record, usual]), None)
    if found is None:
        return None
    paths = [os.path.join(checkpoint_dir, x) for x in _names(found) or _tensorflows_names(found)]
    if not paths:
        raise CheckpointError(
            f"{found} is damaged, or not minigraph's or TensorFlow's. Use another folder, or give "
            "restore() a checkpoint's own path."
        )
    return CheckpointState(paths[-1], paths)


def is_tensorflows(path: str | os.PathLike[str]) -> bool:
    """Whether this path stands for a checkpoint of TensorFlow's, with none of ours beside it."""
    return os.path.isfile(f"{os.fspath(path)}.index") and not is_ours(file_of(path))


def checkpoint_exists(checkpoint_prefix: str | os.PathLike[str]) -> bool:
    """Whether there is a checkpoint at this path, as `Saver.save` returned it."""
    return is_ours(file_of(checkpoint_prefix)) or is_tensorflows(checkpoint_prefix)


def latest_checkpoint(
    checkpoint_dir: str | os.PathLike[str], latest_filename: str | None = None
) -> str | None:
    """The path of the checkpoint saved last in a folder, or None if there is none or it is gone."""
    state = get_checkpoint_state(checkpoint_dir, latest_filename)
    path = state.model_checkpoint_path if state else None
    return path if path and (os.path.exists(file_of(path)) or is_tensorflows(path)) else None
