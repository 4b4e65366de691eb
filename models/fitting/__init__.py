"""The estimators' machinery: what it takes to fit real data and to trust the result.

`regression.py` is the place to start reading. It leans on `basis` (the units that a fit works in),
`objective` (the graph of the loss), and `least_squares` and `iterative` (the solvers).
"""
