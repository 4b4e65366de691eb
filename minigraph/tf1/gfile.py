"""`tf.gfile`, for local files."""

import glob
import os
import shutil
from functools import partial

from ..support import left_out

__getattr__ = left_out.explainer("gfile")

Open = GFile = FastGFile = open
Exists, IsDirectory, ListDirectory, Glob = os.path.exists, os.path.isdir, os.listdir, glob.glob
MakeDirs, Remove, DeleteRecursively = partial(os.makedirs, exist_ok=True), os.remove, shutil.rmtree
