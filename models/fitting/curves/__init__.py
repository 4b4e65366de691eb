"""Fitting any formula. SciPy takes the steps, and the graph gives it exact derivatives.

`curve_fit.py` is the estimator. It builds the formula's graph (`traced`), states the least-squares
`problem` and runs the `search`, which makes a `descent` from one or more `starts` and chooses among
`twins`. `robust` reweights that fit, and `profiles` gives its intervals.
"""
