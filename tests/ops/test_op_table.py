"""The table of ops, crossed with every property that an op must have."""

import numpy as np
import pytest
from conftest import needs_llvm
from derivatives import assert_derivatives, derivatives
from op_table import ROWS

import minigraph as mg
from minigraph import primitives as p
from minigraph.core.graph import ancestors

each_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)

# These have no value to compare with NumPy's. The file named tests what they do.
TESTED_ELSEWHERE = {
    "test_runs.py": {p.VARIABLE, p.ASSIGN, p.ASSIGN_ADD, p.ASSIGN_SUB, p.GROUP},
    "test_optimizers.py": {p.BEGIN_STEP, p.ASSIGN_ROWS, p.WITH_ROWS},
    "test_control.py": {p.PARAMETER, p.CAPTURE, p.FIT, p.READ, p.ASSERT},
}

# These rows, or their gradients, run partly as NumPy code. Every other is one kernel.
NOT_ONE_KERNEL = {
    # Special functions
    *("erfc", "digamma"),
    # Running products, which the gradient of a product has too
    *("cumprod", "cumprod backwards", "cumprod of integers", "gradient of a product"),
    *("reduce_prod", "reduce_prod of an axis", "reduce_prod keeping axes"),
    # LAPACK
    *("self_adjoint_eig", "self_adjoint_eigvals", "singular values"),
    *("svd (4, 2)", "svd (3, 3)", "svd (2, 3)"),
    # Searching and sorting
    *("where alone", "boolean_mask", "index by a mask", "unique", "segment_max"),
    *("top_k", "top_k of ties"),
    # Nothing is left to compute
    *("rank", "range", "range of floats"),
}


def built(row, declared="shape", floats=np.float64):
    feed = {}
    for value in row.inputs:
        value = value.astype(floats) if value.dtype.kind == "f" else value
        shape = {"shape": value.shape, "rank": [None] * value.ndim, "nothing": None}[declared]
        feed[mg.placeholder(value.dtype, shape)] = value
    return row.build(mg, *feed), feed


def declarations(row):
    levels = ["shape", "rank", "nothing"]
    return levels[: levels.index(row.needs) + 1]


def check_derivatives(row, declared):
    y, feed = built(row, declared)
    session = mg.Session(kernels="never")
    assert_derivatives(session, *derivatives(y, session.run(y, feed), feed), feed)


def primitives_of(row):
    y, feed = built(row, row.needs)
    _, orders = derivatives(y, row.reference(*row.inputs), feed)
    return {x.primitive for x in ancestors([y, *(g for _, gs in orders for g in gs)])}


@each_row
def test_value_dtype_and_inferred_shape(row):
    expected = np.asarray(row.reference(*row.inputs))
    for declared in declarations(row):
        y, feed = built(row, declared)
        for path in ({"compile": False}, {"kernels": "never"}):
            got = mg.Session(**path).run(y, feed)
            np.testing.assert_allclose(got, expected, rtol=1e-12, atol=1e-14, strict=True)
        assert y.dtype == expected.dtype
        assert y.shape.is_compatible_with(expected.shape)


@each_row
def test_declared_shapes_give_a_known_shape(row):
    y, _ = built(row)
    sized_by_values = ("where alone", "reshape by a feed", "index by tensors", "fill")
    sized_by_values += ("boolean_mask", "index by a mask", "unique", "segment_sum", "segment_max")
    assert y.shape.is_fully_defined() == (row.name not in sized_by_values)


@each_row
def test_float32_stays_float32(row):
    y, feed = built(row, floats=np.float32)
    got = mg.Session(kernels="never").run(y, feed)
    assert got.dtype == y.dtype
    if (
        np.asarray(row.reference(*row.inputs)).dtype == np.float64
        and row.inputs[-1].dtype.kind == "f"
    ):
        assert got.dtype == np.float32
    np.testing.assert_allclose(got, row.reference(*row.inputs), rtol=1e-4, atol=1e-5)


@each_row
def test_first_and_second_derivatives(row):
    for declared in declarations(row):
        check_derivatives(row, declared)


@each_row
def test_the_interpreter_gives_the_same_derivatives(row):
    y, feed = built(row, row.needs)
    _, orders = derivatives(y, row.reference(*row.inputs), feed)
    fetches = [g for _, gradients in orders for g in gradients]
    interpreted = mg.Session(compile=False).run(fetches, feed)
    for got, expected in zip(mg.Session(kernels="never").run(fetches, feed), interpreted):
        np.testing.assert_allclose(got, expected, 1e-11, 1e-11, strict=True, equal_nan=False)


@needs_llvm
@each_row
def test_kernels_agree_with_numpy_code(row, monkeypatch):
    # Every float type at every width would be too much compiling, so the rows take turns.
    monkeypatch.setenv("MINIGRAPH_VECTOR_BITS", ["128", "256", "512"][ROWS.index(row) % 3])
    floats, tolerance = [(np.float64, 1e-11), (np.float32, 1e-3)][ROWS.index(row) % 2]
    y, feed = built(row, "shape" if row.needs == "shape" else "rank", floats)
    _, orders = derivatives(y, row.reference(*row.inputs), feed)
    fetches = [y, *(g for _, gradients in orders[:1] for g in gradients)]
    plain, fused = mg.Session(kernels="never"), mg.Session(kernels="always")
    assert (fused.plan(fetches, feed).kind == "kernel") == (row.name not in NOT_ONE_KERNEL)
    for got, expected in zip(fused.run(fetches, feed), plain.run(fetches, feed)):
        np.testing.assert_allclose(got, expected, tolerance, tolerance, strict=True)


def test_every_primitive_has_a_row():
    covered = set().union(*map(primitives_of, ROWS), *TESTED_ELSEWHERE.values())
    ours = {x for x in vars(p).values() if isinstance(x, p.Primitive)}
    assert ours - covered == set()


def skewed(rule):
    def wrong(*arguments, **attrs):
        right = rule(*arguments, **attrs)

        def skew(g):
            return g if g is None or g.dtype.kind == "b" else g * 1.001 + 0.001

        return list(map(skew, right)) if isinstance(right, list) else skew(right)

    return rule and wrong


def test_a_planted_wrong_gradient_fails_a_row_for_every_rule():
    used = [(row, primitives_of(row)) for row in ROWS]

    def caught(primitive):
        for row in (row for row, primitives in used if primitive in primitives):
            try:
                check_derivatives(row, row.needs)
            except AssertionError:
                return True
        return False

    missed = []
    # A condition has no gradient to plant in.
    # Finite differences cannot see through a float32 cast; test_gradients.py has its value.
    for primitive in set().union(*(primitives for _, primitives in used)) - {
        p.CAST,
        p.ROW_CONDITION,
    }:
        field = "vjp" if primitive.vjp else "gradient"
        rules = getattr(primitive, field)
        plants = [skewed(rules)] if primitive.vjp else [
            [skewed(x) if at == wrong else x for at, x in enumerate(rules)]
            for wrong, rule in enumerate(rules or ())
            if rule
        ]  # fmt: skip
        for number, plant in enumerate(plants):
            object.__setattr__(primitive, field, plant)
            try:
                missed += [] if caught(primitive) else [(primitive, number)]
            finally:
                object.__setattr__(primitive, field, rules)
    assert missed == []
