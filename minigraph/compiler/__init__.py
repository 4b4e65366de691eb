"""The compiler: from a graph and the shapes that were fed, to a function. It is optional.

    specialise    prunes the graph, fixes its shapes and orders its updates, giving a `Program`
    simplify      as each node is made: drops what does nothing, folds constants, merges repeats
    residuals     lets a loop's gradient read what the loop computed
    tiles         cuts work on many rows into cache-sized tiles that all cores share
    kernels/      once a program has run enough, turns it into machine code
    numpy_source  writes what is left as straight-line NumPy code

`plan` runs them in that order, and `cache` owns the plans. `sizes` keeps the batch size as a
symbol, so that one plan serves them all.
"""
