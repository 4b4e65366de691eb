"""Running graphs.

session      the public face
call         one combination of fetches and feeds, and the path that each run takes
interpreted  a run on the interpreter
entry        the few generated lines between a repeated run and its plan
epochs       many runs in one call
on_dask      a run whose feeds are Dask arrays
chunks       the work on one chunk, on a worker
store        the values of variables
"""

from .session import InteractiveSession, Session

__all__ = ["InteractiveSession", "Session"]
