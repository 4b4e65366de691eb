"""Running graphs.

session      the public face
call         one combination of fetches and feeds, and the path that each run takes
interpreted  a run on the interpreter
plans        finds or makes the plan for some fed values, and says when to compile it
entry        the few generated lines between a repeated run and its plan
epochs       many runs in one call
dask_call    a run whose feeds are Dask arrays
dask_passes  its passes over their chunks
chunks       the work on one chunk, on a worker
store        the values of variables
"""

from .session import InteractiveSession, Session

__all__ = ["InteractiveSession", "Session"]
