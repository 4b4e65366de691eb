"""`tf.gfile`, for local files."""

import functools
import glob
import os
import shutil

Open = GFile = FastGFile = open
Exists, IsDirectory, ListDirectory, Glob = os.path.exists, os.path.isdir, os.listdir, glob.glob
MakeDirs = functools.partial(os.makedirs, exist_ok=True)
Remove, DeleteRecursively = os.remove, shutil.rmtree
