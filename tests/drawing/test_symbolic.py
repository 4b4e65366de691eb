"""Formulas are held to calculus done on paper, to SymPy's own, and to NumPy."""

import numpy as np
import pytest
from conftest import started

import minigraph as mg
from minigraph.models.cubic import Polynomial
from minigraph.models.linear import Line

sympy = pytest.importorskip("sympy")
i, n = sympy.symbols("i n", integer=True)


@pytest.mark.parametrize(("kind", "names"), [(Line, "b w"), (Polynomial, "w0 w1 w2 w3")])
def test_autodiff_equals_the_analytic_gradient_for_any_data(kind, names):
    model, weights = kind(), sympy.symbols(names)
    x, y = sympy.IndexedBase("x")[i], sympy.IndexedBase("y")[i]
    residual = sum(w * x**k for k, w in enumerate(weights)) - y
    for k, gradient in enumerate(mg.gradients(model.loss, model.variables)):
        found = mg.to_sympy(gradient)
        assert found.limits == ((i, 0, n - 1),)
        assert sympy.expand(found.function - 2 * residual * x**k / n) == 0
    # The model's own formula, on three points of which nothing is known.
    model.coefficients = lambda: weights
    xs, ys = (np.array([z.subs(i, row) for row in range(3)]) for z in (x, y))
    by_autodiff = map(mg.to_sympy, mg.gradients(model.loss, model.variables))
    for found, analytic in zip(by_autodiff, model.analytic_gradient(xs, ys), strict=True):
        assert sympy.expand(found.subs(n, 3).doit() - analytic) == 0


FUNCTIONS = (
    "sqrt rsqrt exp expm1 log log1p log2 log10 sigmoid log_sigmoid erf erfc sin cos tan asin"
)
FUNCTIONS += " acos atan sinh cosh tanh asinh atanh square negative reciprocal abs"


@pytest.mark.parametrize(
    "function",
    [
        *(getattr(mg, name) for name in FUNCTIONS.split()),
        *(mg.nn.relu, mg.nn.softplus, mg.nn.softsign, mg.nn.elu),
        lambda x: x**x / (1 - x),
        lambda x: mg.acosh(x + 1) + mg.atan2(x, 2),
        lambda x: mg.maximum(x, 0.1) * mg.minimum(x, 0.2),
        lambda x: mg.where((x > 0) & ~(x >= 1), x * mg.cast(x < 2, mg.float64), 0),
        lambda x: mg.log(1 + mg.exp(x)),
        lambda x: mg.sqrt(x * x + mg.square(x - 1)),
        lambda x: x % 0.25 + x // 0.25,
        lambda x: mg.nn.sigmoid_cross_entropy_with_logits(labels=x * x, logits=x),
    ],
)
def test_a_formula_and_its_derivative_have_the_values_that_a_run_gives(function):
    x = mg.placeholder(mg.float64)
    tensors = [y := function(x), *mg.gradients(y, x)]
    found = [float(mg.to_sympy(each).subs("x", 0.3)) for each in tensors]
    assert found == pytest.approx(mg.Session().run(tensors, {x: 0.3}), rel=1e-12)


@pytest.mark.parametrize(
    "formula",
    [
        lambda sum_of, a, v, c: sum_of(a * v * [1, 2, 0.1], None) / c,
        lambda sum_of, a, v, c: sum_of(sum_of(a * c, 1) ** 2, 0),
        lambda sum_of, a, v, c: sum_of((a - sum_of(a, 0) * v) ** 2, None),
        lambda sum_of, a, v, c: sum_of((a / sum_of(a, 1, keepdims=True)) ** 2 * v, None),
        lambda sum_of, a, v, c: sum_of((v - sum_of(v, None) * c) ** 3, None),
    ],
)
@pytest.mark.parametrize(("ours", "numpys"), [(mg.reduce_sum, np.sum), (mg.reduce_mean, np.mean)])
def test_sums_along_axes(formula, ours, numpys):
    a, v, c = (
        mg.placeholder(mg.float64, [None, 3]),
        mg.placeholder(mg.float64, [3]),
        mg.Variable(np.float64(2)),
    )
    feed = {a: np.array([[1.0, 2, 4], [3, 5, 9]]), v: np.array([2.0, -1, 7])}
    values = {sympy.Symbol("c"): 2}
    for name, array in zip("av", feed.values()):
        values |= {sympy.IndexedBase(name)[at]: x for at, x in np.ndenumerate(array)}
    y = formula(ours, a, v, c)
    whole = mg.to_sympy(y).subs(n, 2).doit()
    assert float(whole.subs(values)) == pytest.approx(formula(numpys, *feed.values(), 2))
    slope = mg.to_sympy(mg.gradients(y, v, unconnected_gradients="zero")[0])
    slope = slope.subs({k: 1 for k in slope.free_symbols if k.name in "ij"}).subs(n, 2).doit()
    assert float((slope - whole.diff(sympy.IndexedBase("v")[1])).subs(values)) == pytest.approx(
        0, abs=1e-9
    )


def test_a_mask_may_be_an_input():
    mask, x = mg.placeholder(mg.bool, [2]), mg.placeholder(mg.float32, [])
    total = mg.to_sympy(mg.reduce_sum(mg.where(~mask & [True, True], x, 2 * x))).doit()
    flags = sympy.IndexedBase("mask")
    assert total.subs({flags[0]: 1, flags[1]: 0, "x": 5}) == 15


def test_names_are_symbols_and_never_code():
    i, odd = mg.placeholder(mg.float32, [None]), mg.Variable(1.0, name="1/0 + E")
    formula = mg.to_sympy(i * odd * 0.5 + 0.1)
    assert str(formula) == "1/0 + E*i[j]/2 + 0.1"
    assert sympy.Symbol("1/0 + E") in formula.free_symbols
    assert formula._repr_latex_().startswith("$")


def test_what_has_no_formula_is_named():
    x = mg.placeholder(mg.float32, [2, 2])
    for tensor, message in [
        (mg.sin(x @ x), "for MatMul"),
        (mg.scan(mg.add, x), "no formula"),
        (mg.placeholder(mg.float32, [None, None]), "several unknown sizes"),
        (mg.gradients(x, x), "one tensor"),
    ]:
        with pytest.raises(mg.MinigraphError, match=message):
            mg.to_sympy(tensor)


@pytest.mark.parametrize("stable", [True, False])
def test_a_graph_without_stable_forms_overflows_as_written(stable, path):
    with mg.Graph(stable_forms=stable).as_default():
        x = mg.placeholder(mg.float32, [])
        y = mg.log(1 + mg.exp(x))
        found = started(**path).run([y, *mg.gradients(y, x)], {x: 100})
    np.testing.assert_array_equal(found, [100, 1] if stable else [np.inf, np.nan])
    assert mg.check_gradients(y, x, {x: 100}).ok == stable
    assert ("first NaN" in mg.draw(y, {x: 100}).source) != stable
