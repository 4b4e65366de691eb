"""The functions that kernels compute inline are right to 3 ulp, and at every special value.

MINIGRAPH_EVERY_FLOAT32=1 tries all 2**32 of them, which takes some minutes.
"""

import os

import numpy as np
import pytest

import minigraph as mg

pytest.importorskip("llvmlite")

NAMES = ["exp", "expm1", "log", "log1p", "tanh", "sin", "cos"]


def worst_ulps(name, values, got):
    """The reference is NumPy in the next wider type."""
    dtype = values.dtype.type
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(
            values.astype(np.float64 if dtype is np.float32 else np.longdouble)
        )
        rounded = exact.astype(dtype)
        special = ~np.isfinite(rounded) | (exact == 0) & (values == 0)
        np.testing.assert_array_equal(got[special], rounded[special])
        assert (np.signbit(got) == np.signbit(rounded))[~np.isnan(rounded)].all()
        spacing = np.spacing(np.minimum(abs(rounded), np.finfo(dtype).max / 2))
        return float(np.where(special, 0, abs(got - exact) / spacing).max())


def compiled(name, dtype):
    x = mg.placeholder(dtype, [None])
    return mg.Session(kernels="always").make_callable(getattr(mg, name)(x), [x])


@pytest.mark.parametrize("bits", ["128", "256"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", NAMES)
def test_samples_and_edges(name, dtype, bits, monkeypatch):
    if dtype is np.float64 and np.finfo(np.longdouble).nmant <= 52:
        pytest.skip("needs a float wider than float64")
    monkeypatch.setenv("MINIGRAPH_VECTOR_BITS", bits)
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    ends = [limits.max, limits.tiny, limits.smallest_subnormal]
    edges = np.array([0, 1, 0.5, 2, np.inf, np.nan, *ends, *np.log(ends)], dtype)
    with np.errstate(over="ignore"):
        near = [edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf)]
    any_bits = np.frombuffer(random.bytes(40_000 * limits.bits // 8), dtype)
    ordinary = [random.uniform(0, top, 20_000).astype(dtype) for top in (1, 3, 30, 750)]
    values = np.concatenate([*near, any_bits, *ordinary])
    if name in ("sin", "cos"):
        # A larger argument would send them all to NumPy. Near a multiple of pi / 2 most digits go.
        values = np.concatenate([values, np.arange(0, 600_000, 7) * np.pi / 2], dtype=dtype)
        values = values[~(abs(values) > 2**20)]
    values = np.concatenate([values, -values])
    assert worst_ulps(name, values, compiled(name, dtype)(values)) <= 3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_that_are_exact(dtype):
    for name, x, y in [
        ("cos", 0, 1),
        ("exp", 0, 1),
        ("lgamma", 1, 0),
        ("lgamma", 2, 0),
        ("erf", 9, 1),
    ]:
        assert compiled(name, dtype)(np.full(9, x, dtype)).tolist() == [y] * 9


@pytest.mark.skipif(not os.environ.get("MINIGRAPH_EVERY_FLOAT32"), reason="takes minutes")
@pytest.mark.parametrize("name", NAMES)
def test_every_float32(name):
    step, block = compiled(name, np.float32), np.arange(2**16, dtype=np.uint32)
    worst = 0.5
    for at in range(0, 2**32, 2**16):
        values = (block + at).view("f")
        with np.errstate(all="ignore"):
            got, rounded = step(values), getattr(np, name)(values, dtype="d").astype("f")
        # Most are rounded correctly, and need no closer look.
        off = (got.view("I") != rounded.view("I")) & ~(np.isnan(got) & np.isnan(rounded))
        if off.any():
            worst = max(worst, worst_ulps(name, values[off], got[off]))
    print(f"{name}: {worst:.2f} ulp")
    assert worst <= 3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers(dtype):
    if dtype is np.float64 and np.finfo(np.longdouble).nmant <= 52:
        pytest.skip("needs a float wider than float64")
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    x, y = mg.placeholder(dtype, [None]), mg.placeholder(dtype, [None])
    power = mg.Session(kernels="always").make_callable(x**y, [x, y])
    edges = np.array(
        [0, 1, 0.5, 2, 3, 2.5, 1e9, np.inf, np.nan, limits.max, limits.tiny / 4], dtype
    )
    pairs = [each.ravel() for each in np.meshgrid(*[np.concatenate([edges, -edges])] * 2)]
    bases = np.exp(random.normal(size=60_000) * np.repeat([1e-3, 0.3, 15], 20_000)).astype(dtype)
    # Results of ordinary size, and then up to the ends of the range.
    for reach, ulps in (20, 2), (np.log(limits.max), 30):
        exponents = (
            random.uniform(-reach, reach, len(bases)) / np.log(bases.astype(float) + 1e-9)
        ).astype(dtype)
        a, b = np.concatenate([pairs, [bases, exponents]], axis=1)
        with np.errstate(all="ignore"):
            exact, got = np.power(a, b, dtype=np.longdouble), power(a, b)
            rounded = exact.astype(dtype)
            special = ~np.isfinite(rounded) | (rounded == 0)
            errors = abs(got - exact) / np.spacing(np.minimum(abs(rounded), limits.max / 2))
        np.testing.assert_array_equal(got[special], rounded[special])
        assert (np.signbit(got) == np.signbit(rounded))[~np.isnan(rounded)].all()
        assert errors[~special].max() <= ulps


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["erf", "lgamma", "digamma"])
def test_special_functions(name, dtype):
    mpmath, random = pytest.importorskip("mpmath"), np.random.default_rng(0)
    zeros = np.array([1, 2, 1.4616321449683622])[:, None] + random.normal(size=30) ** 9 / 1e4
    values = [random.uniform(0, 10, 600), np.exp(random.uniform(-60, 60, 200)), zeros.ravel()]
    values = np.concatenate([*values, np.arange(1, 20) / 2], dtype=dtype)
    exact = {"erf": mpmath.erf, "lgamma": mpmath.loggamma, "digamma": mpmath.digamma}[name]
    with mpmath.workdps(40):
        found = zip(compiled(name, dtype)(values), map(exact, values.tolist()))
        errors = [abs(float(got) - value) / float(np.spacing(abs(got))) for got, value in found]
    assert max(errors) <= 6


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["sin", "cos", "erf", "lgamma", "digamma"])
def test_poles_infinities_and_large_arguments_are_as_on_the_interpreter(name, dtype):
    x, limits = mg.placeholder(dtype, [None]), np.finfo(dtype)
    interpreted = mg.Session(compile=False).make_callable(getattr(mg, name)(x), [x])
    kernel = compiled(name, dtype)
    for value in [0, -0.0, -1, -2.5, 1e7, 1e30, limits.max, limits.tiny, np.inf, -np.inf, np.nan]:
        values = np.array([value, 1], dtype)
        np.testing.assert_allclose(kernel(values), interpreted(values), rtol=8 * limits.eps)


EDGES = [0.0, -0.0, 1.5, -2.5, 3e9, -3e9, 1e19, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.uint8])
def test_simple_ops_agree_with_numpy_on_every_pair_of_edge_values(dtype):
    floats = np.dtype(dtype).kind == "f"
    values = np.array(
        EDGES if floats else [0, 1, 7, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype
    )
    a, b = (x.ravel() for x in np.meshgrid(values, values))
    x, y = mg.placeholder(dtype, [None]), mg.placeholder(dtype, [None])
    names = [
        "add",
        "subtract",
        "multiply",
        "maximum",
        "minimum",
        "less",
        "not_equal",
        "greater_equal",
    ]
    unary = ["sign", "abs", "negative"] + ["floor", "ceil", "round", "sqrt"] * floats
    fetches = [*(getattr(mg, n)(x, y) for n in names), *(getattr(mg, n)(x) for n in unary)]
    targets = ["bool", "uint8", "int32", "int64", "float32", "float64"]
    session = mg.Session(kernels="always")
    found = session.run(fetches, {x: a, y: b}) + [
        session.run(mg.cast(x, t), {x: a}) for t in targets
    ]
    with np.errstate(all="ignore"):
        expected = [*(getattr(np, n)(a, b) for n in names), *(getattr(np, n)(a) for n in unary)]
        expected += [a.astype(t) for t in targets]
    for got, wanted in zip(found, expected):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("op", [mg.random_uniform, mg.random_normal, mg.truncated_normal])
def test_draws_have_the_same_bits_on_every_path(op, dtype):
    draw = op([37, 29], dtype=dtype, seed=3)
    paths = [{"compile": False}, {"kernels": "never"}, {"kernels": "always"}]
    sessions = [mg.Session(**path) for path in paths]
    assert sessions[2].plan(draw).kind == "kernel"
    assert len({s.run(draw).tobytes() + s.run(draw).tobytes() for s in sessions}) == 1
