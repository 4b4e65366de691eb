"""From the IR to machine code. LLVM's optimiser is not run: the text already has its vectors.

code      a function's text: values, blocks and loops
elements  one vector of an `Expr`
places    how an axis is cut into vectors
sums      loops that accumulate
maps      the loops of a `Map`
products  the register tiles of a `Product`
measures  how long a statement is, to write and to run
step      the statements in order, each distinct loop being a function that is compiled once
jit       the machine, and the compiling
threads   handing parts of a step to other threads
drivers   how Python calls a step
"""
