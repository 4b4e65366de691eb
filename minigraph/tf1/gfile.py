"""`tf.gfile`, for local files."""

import glob
import os
import shutil
from functools import partial

__all__ = [
    "DeleteRecursively", "Exists", "FastGFile", "GFile", "Glob", "IsDirectory", "ListDirectory",
    "MakeDirs", "Open", "Remove",
]  # fmt: skip

Open = GFile = FastGFile = open
Exists, IsDirectory, ListDirectory, Glob = os.path.exists, os.path.isdir, os.listdir, glob.glob
MakeDirs, Remove, DeleteRecursively = partial(os.makedirs, exist_ok=True), os.remove, shutil.rmtree
