"""Keeps calls of LLVM whole. llvmlite guards them from neither threads, a fork nor a Ctrl-C.

This stands apart from the kernels so that `session/forking.py` has the lock without loading them.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

lock = threading.RLock()


@contextmanager
def undisturbed() -> Iterator[None]:
    """A Ctrl-C waits for the end of the block. Inside llvmlite it could be swallowed, or leave a
    lock taken for good, so that no other thread could compile again."""
    handler, pressed = signal.getsignal(signal.SIGINT), list[int]()
    hears = callable(handler) and threading.current_thread() is threading.main_thread()
    try:
        if hears:
            signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
        with lock:
            yield
    finally:
        if hears:
            signal.signal(signal.SIGINT, handler)
        if pressed:
            signal.raise_signal(signal.SIGINT)
