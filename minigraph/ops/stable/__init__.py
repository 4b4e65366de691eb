"""Stable forms: safer ways to compute formulas that people write by hand, such as log(1 + exp(x)).

The graph keeps what was written. Beside it, the last node of the formula gets `steps` that reach
the same value without overflow, and a run takes those unless a tensor that they bypass is fed.

    forms      the table of formulas, and what stands in for each
    patterns   recognising their parts
    detours    the same for the backward pass
"""
