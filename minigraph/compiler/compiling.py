"""The lock round LLVM, whose shared state llvmlite guards from neither threads nor a fork.

It stands apart from the kernels so that `session/forking.py` can take it without loading them.
"""

import threading

lock = threading.RLock()
