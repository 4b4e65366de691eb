"""What is layered on the core's backward pass and interpreter, as subclasses of them.

masks     what a result leaves out adds nothing to its gradient, even if it is NaN
stable    formulas such as log(1 + exp(x)) are computed and differentiated without overflow
forms     the table of those formulas, and `patterns` for recognising their parts
sparse    a gradient that touches only a few rows
rowwise   the Jacobian of a formula that works row by row, for fitting curves
marks     what each gradient is the gradient of, for names and pictures
"""
