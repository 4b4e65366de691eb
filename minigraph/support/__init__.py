"""Plumbing that the rest shares. None of it is needed to understand autodiff."""
