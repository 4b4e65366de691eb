"""The compiler: from a graph and the shapes that were fed, to a Python function.

    specialise  prune the graph, fix its shapes and order its updates, giving a `Program`
    simplify    as each node is made: drop what does nothing, fold constants, merge repeats
    tile        cut work on many rows into cache-sized tiles that all cores share
    fuse        once a program is hot, gather its nodes into kernels
    emit        write what is left as straight-line NumPy code

`plan` runs them in that order. A kernel is scheduled by `schedule`, written by `loops` and
`products`, compiled by `native` and called through `kernel`.
"""
