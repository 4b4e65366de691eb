"""Functions made from source text, whose lines tracebacks can show and lead back to nodes."""

import linecache
import weakref
from collections.abc import Callable
from functools import partial
from itertools import count
from traceback import walk_tb
from typing import Any

from ..core.errors import located

_file_numbers = count()


class _Lines(list[str]):
    watcher: object


def define(source: str, name: str, namespace: dict[str, Any]) -> Callable[..., Any]:
    """The function `name` from `source`. `namespace["__nodes__"]` may say what each line does."""
    file = f"<minigraph {name} {next(_file_numbers)}>"
    exec(compile(source, file, "exec"), namespace)
    function: Callable[..., Any] = namespace.pop(name)
    lines = _Lines(source.splitlines(True))
    # A finalizer that ran Python code could swallow a Ctrl-C.
    lines.watcher = weakref.ref(function, partial(linecache.cache.pop, file))
    linecache.cache[file] = (len(source), None, lines, file)
    return function


def located_in_source(error: Exception) -> Exception:
    """`error` with the user's line for the node on whose line of generated source it arose."""
    frames = walk_tb(error.__traceback__)
    nodes = [frame.f_globals.get("__nodes__", {}).get(line) for frame, line in frames]
    return next((located(error, node.origin) for node in reversed(nodes) if node), error)
