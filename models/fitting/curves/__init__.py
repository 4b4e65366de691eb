"""Fitting any formula. SciPy takes the steps, and the graph gives it exact derivatives.

`curve_fit.py` is the estimator. It traces the formula (`traced`, and `rowwise` for a few rows),
states the `problem`, and hands that to the `search`. That makes a `descent` from one or more
`starts`, chooses among `twins`, and is carried on for a `robust` loss. `profiles` gives intervals.
"""
