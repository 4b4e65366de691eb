import math
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

from minigraph.models.fitting.formula import FUNCTIONS, FormulaError, evaluate, parse

COLUMNS = {"a": np.array([0.3, 0.8]), "b.c": np.array([2.0, 3.0]), "two words": np.ones(2)}


@pytest.mark.parametrize(
    "text, expected",
    [
        ("-b.c^2", [-4, -9]),
        ("2^-b.c * 8", [2, 1]),
        ("2**b.c^2", [16, 512]),
        ("12 / b.c / 2 - 1 - 1", [1, 0]),
        ("`two words` × 1e-1 − .5", [-0.4, -0.4]),
        ("(" * 900 + "b.c" + ")" * 900, [2, 3]),
        ("-" * 901 + "b.c", [-2, -3]),
        ("max(b.c, 2.5) + cos(pi)", [1.5, 2]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_usual_rules(text, expected):
    assert_allclose(evaluate(text, COLUMNS), expected)


@pytest.mark.parametrize("name", sorted(set(FUNCTIONS) - {"min", "max"}))
def test_each_function(name):
    others = {"ln": math.log, "abs": abs, "sigmoid": lambda x: 1 / (1 + math.exp(-x))}
    right = others.get(name) or getattr(math, name)
    assert_allclose(evaluate(f"{name}(a)", COLUMNS), [right(0.3), right(0.8)], rtol=1e-14)


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "a number or a name before its end"),
        ("2a", "an operator such as . before 'a' at character 2"),
        ("a(b + 1)", "'a' is not a function. To multiply"),
        ("exp(a", r"'\)' before its end"),
        ("log(a, 2)", r"'\)' before ','"),
        ("y ~ a", "right of the ~"),
        ("__import__('os').system('true')", "not a function"),
        ("a{0}", "backticks"),
        ("1e999 * a", "too large"),
        ("max(a)", r"',' before '\)'"),
        ("a)", "an operator such as . before"),
        ("a+" * 10**6, "2,000 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_no_formula_is_explained(text, message):
    with pytest.raises(FormulaError, match=message):
        parse(text)


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_random_text_means_what_it_does_in_python_or_is_refused():
    pieces = [
        "a",
        "a",
        "2.5",
        "0.5",
        "+",
        "-",
        "-",
        "*",
        "/",
        "**",
        "(",
        ")",
        ")",
        "sin(",
        ",",
        "'",
    ]
    generator, compared = random.Random(0), 0
    for _ in range(8000):
        text = " ".join(generator.choices(pieces, k=generator.randint(1, 9)))
        try:
            formula = parse(text)
        except FormulaError:
            continue
        if formula.names:
            with np.errstate(all="ignore"):
                right = eval(text, {"a": COLUMNS["a"], "sin": np.sin})
            assert_allclose(evaluate(text, COLUMNS), right, rtol=1e-12, err_msg=text)
            compared += 1
    assert compared > 150
