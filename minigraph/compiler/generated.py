"""Functions made from source text, whose lines tracebacks can show and lead back to nodes."""

import linecache
import weakref
from itertools import count
from traceback import walk_tb
from typing import Any

from .program import Node

_file_numbers = count()


def define(source: str, name: str, namespace: dict[str, Any]) -> Any:
    """The function `name` from `source`. `namespace["__nodes__"]` may say what each line does."""
    file = f"<minigraph {name} {next(_file_numbers)}>"
    exec(compile(source, file, "exec"), namespace)
    function = namespace.pop(name)
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)
    weakref.finalize(function, linecache.cache.pop, file, None).atexit = False
    return function


def failed_node(error: Exception) -> Node | None:
    """The node on whose line of generated source `error` arose."""
    frames = walk_tb(error.__traceback__)
    nodes = [frame.f_globals.get("__nodes__", {}).get(line) for frame, line in frames]
    return next((node for node in reversed(nodes) if node), None)
