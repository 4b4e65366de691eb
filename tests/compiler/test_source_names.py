"""A tensor has one name, in the graph, in generated source and in pictures."""

import ast

import numpy as np
import pytest

import minigraph as mg


def explained(fetches, feed):
    """Each name that the source assigns to, with the names that its value is made from."""
    session = mg.Session(kernels="never")
    session.run(mg.global_variables_initializer())
    return {
        line.targets[0].id: {x.id for x in ast.walk(line.value) if isinstance(x, ast.Name)}
        for line in ast.walk(ast.parse(session.explain(fetches, feed)))
        if isinstance(line, ast.Assign) and isinstance(line.targets[0], ast.Name)
    }


def test_gradients_are_named_for_what_they_are():
    x = mg.placeholder(mg.float32, [None], "x")
    w, b = mg.Variable(0.5, name="w"), mg.Variable(0.0, name="b")
    loss = mg.reduce_sum(mg.sin(mg.add(w * x, b, "prediction")), name="loss")
    made_from = explained(mg.gradients(loss, [w, b]), {x: [1, 2]})
    assert "prediction" in made_from["dloss_dprediction"]
    assert "dloss_dprediction" in made_from["dloss_db"]
    assert made_from["results"] == {"dloss_dw", "dloss_db"}


def test_shares_and_higher_derivatives_are_named():
    x, z = (mg.placeholder(mg.float64, [], name) for name in "xz")
    y = mg.add(mg.sin(x * z), mg.log(x, "ln"), "y")
    (slope,) = mg.gradients(y, x)
    made_from = explained([slope, *mg.gradients(slope, [x, z])], {x: 1, z: 2})
    assert made_from["results"] == {"dy_dx", "d2y_dx2", "d2y_dz_dx"}
    assert "dy_dx_via_ln" in made_from["dy_dx"]


def test_a_gradient_that_equals_a_forward_value_does_not_rename_it():
    x = mg.placeholder(mg.float64, [], "x")
    assert explained(mg.gradients(mg.exp(x, "y"), x), {x: 1})["results"] == {"y"}


def test_tensors_keep_their_names_whatever_else_wants_them():
    x = mg.placeholder(mg.float32, [2, 2], "x")
    first = mg.layers.dense(x * 3, 2, use_bias=False, name="first")
    second = mg.layers.dense(first, 2, use_bias=False, name="second")
    total = mg.sin(mg.cos(mg.reduce_sum(second), "c"), "total")
    made_from = explained(mg.exp(total, "lambda"), {x: np.ones((2, 2))})
    assert made_from["second_MatMul"] == {"first_MatMul", "second_kernel"}
    assert "c" in made_from["total"]
    assert "total" in made_from["lambda_"]


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (np.tanh, "mg.tanh"),
        (np.abs, "mg.abs"),
        (np.arctan, "mg.atan"),
        (np.sum, "mg.reduce_sum"),
        (np.cbrt, "minigraph's"),
    ],
)
def test_numpy_on_a_tensor_names_the_op_to_use(function, advice):
    with pytest.raises(TypeError, match=f"Use {advice} "):
        function(mg.placeholder(mg.float32))
