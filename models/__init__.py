"""Regression models built on the graph."""
