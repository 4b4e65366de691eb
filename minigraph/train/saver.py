"""Checkpoints: the variables of a Session in one `.npz` file, with no pickle in it.

Format 1 holds a JSON header, as the uint8 array "header", and the arrays "0", "1", ... The header
has "format", "version", the "variables" that the arrays belong to in order, and "draws": for each
seeded random op, how many times it has drawn, so that dropout too resumes where it stopped.
"""

import json
import os
import re
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from tokenize import TokenError
from typing import Any

import numpy as np

from .. import primitives as p
from ..core import Array, DType, Tensor, Variable
from ..core.errors import InvalidArgumentError, refuse
from ..ops.state import global_variables
from ..session import Session
from ..support.errors import CheckpointError
from ..support.files import atomic_write
from .bundles import Bundle
from .records import FORMAT, file_of, is_anothers, is_ours, is_tensorflows, write_record

VERSION = 1
_MAX_HEADER_BYTES = 2**28

# Names given by order of building. If the file has more of them, the rest may have shifted.
_UNNAMED = re.compile(r"(^|/)(Variable|dense|fully_connected)(_\d+)?($|/)")


class Saver:
    """Saves and restores variables, by default all that exist when it is made."""

    def __init__(
        self,
        var_list: Any = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | None = None,
        *,
        restore_sequentially: bool = False,
        allow_empty: bool = False,
        write_version: int = 2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        **unsupported: None,
    ) -> None:
        refuse("Saver", reshape=reshape, sharded=sharded, write_version=write_version != 2)
        refuse("Saver", **unsupported)
        if max_to_keep is not None and not (max_to_keep >= 0 and max_to_keep % 1 == 0):
            raise InvalidArgumentError(
                f"max_to_keep is a count, or 0 or None to keep all, not {max_to_keep!r}."
            )
        self._whole_graph = var_list is None
        chosen = global_variables() if var_list is None else var_list
        named = chosen.items() if isinstance(chosen, Mapping) else [(None, v) for v in chosen]
        if not all(isinstance(v, Variable) for _, v in named) or not (named or allow_empty):
            raise InvalidArgumentError("A Saver needs Variables. Make it after building them.")
        self._variables = {_saved_name(name, v): v for name, v in named}
        self._in_tensorflow = {name or v.label: v for name, v in named}
        self._period = keep_checkpoint_every_n_hours * 3600
        self._due, self._times = time.time() + self._period, dict[str, float]()
        self._max_to_keep, self._padding = int(max_to_keep or 0), "08d" if pad_step_number else "d"
        self._written: dict[str, str] = {}
        """For each kept file, oldest first, the path that `save` returned."""

    def save(
        self,
        sess: Session,
        save_path: str | os.PathLike[str],
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool | None = None,
        write_state: bool = True,
        **unsupported: None,
    ) -> str:
        """Write `save_path[-global_step].npz`, and return the path to give to `restore`."""
        refuse("save", meta_graph_suffix=meta_graph_suffix != "meta", **unsupported)
        refuse("save", write_meta_graph=write_meta_graph)
        path = os.fspath(save_path)
        with sess.lock:
            if global_step is not None:
                step = sess.run(global_step) if isinstance(global_step, Tensor) else global_step
                path = f"{path.removesuffix('.npz')}-{int(step):{self._padding}}"
            values = sess.run(list(self._variables.values()))
            draws = sess.store.draw_counts() if self._whole_graph else {}
        header = {"format": FORMAT, "version": VERSION, "variables": list(self._variables)}
        text = json.dumps(header | {"draws": draws}).encode()
        folder = os.path.dirname(path)
        os.makedirs(folder or ".", exist_ok=True)
        if is_anothers(file_of(path)):
            raise CheckpointError(
                f"Saving would replace {file_of(path)}, which is not a minigraph checkpoint. Save "
                "under another name, or move that file."
            )
        with atomic_write(file_of(path)) as file:
            arrays = {str(at): value for at, value in enumerate(values)}
            np.savez(file, header=np.frombuffer(text, np.uint8), **arrays)
        if write_state:
            self._record(path, latest_filename)
        return path

    def _record(self, path: str, latest_filename: str | None) -> None:
        """Names this one as the latest, and only then deletes those that have become too many."""
        folder = os.path.realpath(os.path.dirname(path))
        newest = os.path.join(folder, os.path.basename(file_of(path)))
        self._written.pop(newest, None)
        self._written[newest], self._times[newest] = path, time.time()
        surplus = list(self._written)[: -self._max_to_keep] if self._max_to_keep else []
        for file in surplus:
            del self._written[file]
        here = [path for file, path in self._written.items() if os.path.dirname(file) == folder]
        write_record(folder, latest_filename, here)
        # A link may make one of the kept checkpoints the same file as an old one.
        for file in surplus:
            if self._times.pop(file) > self._due:
                self._due += self._period  # This one stays for good.
            elif is_ours(file) and file not in map(os.path.realpath, self._written):
                with suppress(FileNotFoundError):
                    os.remove(file)

    @property
    def last_checkpoints(self) -> list[str]:
        """The paths that this Saver has written and still keeps, oldest first."""
        return list(self._written.values())

    def restore(self, sess: Session, save_path: str | os.PathLike[str] | None) -> None:
        """Set the variables from a checkpoint. If anything is wrong with it, none is changed."""
        if save_path is None:
            raise CheckpointError("The path is None: latest_checkpoint() found no checkpoint.")
        if is_tensorflows(save_path):
            with _explained(os.fspath(save_path)):
                values = self._from_tensorflow(Bundle(os.fspath(save_path)), sess)
            return sess.load(values)
        with _explained(file := file_of(save_path)), zipfile.ZipFile(file) as archive:
            header = json.loads(_read(archive, "header", None).tobytes())
            if header["format"] != FORMAT or header["version"] > VERSION:
                raise CheckpointError("It was written by another program, or a newer minigraph.")
            places = {name: str(at) for at, name in enumerate(header["variables"])}
            self._check_names(places)
            values = {v: _read(archive, places[name], v) for name, v in self._variables.items()}
            draws = {name: int(count) for name, count in header["draws"].items()}
        with sess.lock:
            sess.load(values)
            if self._whole_graph:
                sess.store.set_draw_counts(sess.graph, draws)

    def _from_tensorflow(self, bundle: Bundle, sess: Session) -> dict[Variable, Array]:
        values = {}
        for given, variable in self._in_tensorflow.items():
            power, beta = variable.graph.notes["Adam's powers"].get(variable, (given, None))
            name = power if given == variable.label else given
            _check_present([name], bundle.entries)
            shape, dtype = bundle.described(name)
            _check_fit(shape, dtype if beta is None else variable.dtype, variable)
            values[variable] = value = bundle.read(name)
            if beta is not None:
                # After t steps TensorFlow has beta ** (t + 1), and we have 1 - beta ** t.
                beta = value.dtype.type(sess.run(beta) if isinstance(beta, Tensor) else beta)
                values[variable] = 1 - value.astype(float) / beta if beta else value + 1
        return values

    def _check_names(self, saved: Mapping[str, str]) -> None:
        _check_present(self._variables, saved)
        # Averages and optimizers' state are named after their variables, which can do without them.
        surplus = [
            name
            for name in saved
            if self._whole_graph
            and name not in self._variables
            and _UNNAMED.search(name)
            and "/ExponentialMovingAverage" not in name
            and name.rpartition("/")[0] not in saved
        ]
        if surplus:
            raise CheckpointError(
                f"It has more unnamed variables than the graph, such as {surplus[0]!r}, so the "
                "others may not line up. Build the same variables in the same order, or name them."
            )


def _check_present(names: Iterable[str], saved: Mapping[str, Any]) -> None:
    if missing := [name for name in names if name not in saved]:
        raise CheckpointError(
            f"It has no variable named {', '.join(map(repr, missing[:5]))}. Its nearest names are "
            f"{get_close_matches(missing[0], saved, 3, 0)}. Build the graph as it was when saved "
            "(after reset_default_graph(), if it was built once), or give the Saver a var_list."
        )


def _saved_name(name: str | None, variable: Variable) -> str:
    own = {None: "", variable.label: "", variable.name: ":0"}
    return variable.saved_as + own[name] if name in own else str(name)


@contextmanager
def _explained(file: str) -> Iterator[None]:
    damage = (zipfile.BadZipFile, zlib.error, TokenError, EOFError, OSError, RuntimeError)
    misread = (AttributeError, LookupError, OverflowError, SyntaxError, TypeError, ValueError)
    try:
        yield
    except CheckpointError as error:
        problem = str(error)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        problem = f"{error.strerror}{'' if error.filename == file else f': {error.filename}'}."
    except (*damage, *misread) as error:
        problem = f"It is damaged, or not a checkpoint ({error})."
    else:
        return
    raise CheckpointError(f"Cannot restore {file}. {problem}")


def _check_fit(shape: tuple[int, ...], saved: DType, variable: Variable) -> None:
    dtype = saved.newbyteorder("=")
    # A float16 variable's optimizer state is float32, but a file may hold it as float16.
    dtype = p.working(dtype) if variable.optimizer else dtype
    if (shape, dtype) != (variable.dims, variable.dtype):
        raise CheckpointError(
            f"It holds shape {shape} and dtype {saved} for {variable}.{variable.built_at}"
        )


def _read(archive: Any, member: str, variable: Variable | None) -> Array:
    """Looks at the array's header first, so that a file's claims never decide an allocation."""
    with archive.open(member + ".npy") as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    if variable is not None:
        _check_fit(shape, dtype, variable)
    elif dtype != np.uint8 or len(shape) != 1 or shape[0] > _MAX_HEADER_BYTES:
        raise ValueError("its header is not a short text")
    with archive.open(member + ".npy") as file:
        array: Array = np.lib.format.read_array(file, allow_pickle=False)
    return array
