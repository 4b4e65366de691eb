"""Functions made from source text, whose lines tracebacks can show and lead back to nodes."""

import linecache
import weakref
from functools import partial
from itertools import count
from traceback import walk_tb
from typing import Any

from .program import Node

_file_numbers = count()


class _Lines(list[str]):
    watcher: Any


def define(source: str, name: str, namespace: dict[str, Any]) -> Any:
    """The function `name` from `source`. `namespace["__nodes__"]` may say what each line does."""
    file = f"<minigraph {name} {next(_file_numbers)}>"
    exec(compile(source, file, "exec"), namespace)
    function = namespace.pop(name)
    lines = _Lines(source.splitlines(True))
    # A finalizer that ran Python code could swallow a Ctrl-C.
    lines.watcher = weakref.ref(function, partial(linecache.cache.pop, file))
    linecache.cache[file] = (len(source), None, lines, file)
    return function


def failed_node(error: Exception) -> Node | None:
    """The node on whose line of generated source `error` arose."""
    frames = walk_tb(error.__traceback__)
    nodes = [frame.f_globals.get("__nodes__", {}).get(line) for frame, line in frames]
    return next((node for node in reversed(nodes) if node), None)
