"""The checker must pass what is right and fail what is wrong, wherever it is tried."""

import inspect
from functools import partial

import numpy as np
import pytest
from op_table import ROWS

import minigraph as mg
from minigraph import primitives as p


def fed(value, dtype=np.float64):
    x = mg.placeholder(dtype, name="x")
    return x, {x: value}


def check(function, value, dtype=np.float64, **options):
    x, feed = fed(value, dtype)
    return mg.check_gradients(function(x), x, feed, **options)


def verdicts(report):
    return [row.verdict for row in report.inputs]


def scaled_gradient(factor):
    @mg.custom_gradient
    def planted(x):
        return x * 1, lambda g: g * factor

    return planted


@mg.custom_gradient
def log1pexp(x):
    e = mg.exp(x)
    return mg.log(1 + e), lambda g: g * (1 - 1 / (1 + e))


@mg.custom_gradient
def third_less_parabola(x):
    return x / 3 - x * x / 6, lambda g: g * (1 / 3 - x / 3)


SMOOTH = {
    "square at float32 100": (lambda x: x * x, 100, np.float32),
    "square at 1e12": (lambda x: x * x, 1e12, np.float64),
    "large beside small": (lambda x: x * x, [1e12, 1, 1e-9], np.float64),
    "large summed with small": (lambda x: mg.reduce_sum(x * x), [1e12, 1], np.float64),
    "sine far out": (mg.sin, 1e6, np.float32),
    "log near zero": (mg.log, 1e-12, np.float64),
    "tiny quotient": (lambda x: 1e-200 / x, 1e-200, np.float64),
    "tiny beside one": (lambda x: x + 1, 1e-30, np.float64),
    "huge offset": (lambda x: 1e18 + mg.sin(x), 0.3, np.float64),
    "hidden offset": (lambda x: (mg.sin(x) + 1e12) - 1e12, 0.3, np.float64),
    "steep from zero": (lambda x: mg.tanh(x * 1e9), 0, np.float64),
    "saturated softmax": (mg.nn.softmax, [50, 0, 1], np.float32),
    "near a kink": (mg.nn.relu, [1e-9, -1e-9], np.float64),
    "branch not taken": (lambda x: mg.where(x > 0, mg.sqrt(x), 0), [-1, 4], np.float64),
    "through a cast": (lambda x: mg.cast(mg.exp(mg.to_float(x)), mg.float64), 3, np.float64),
    "custom rule that cancels": (log1pexp, [-30, 0, 30], np.float32),
    "many elements": (mg.tanh, np.linspace(-3, 3, 3000), np.float32),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_right_gradients_raise_no_alarm(name):
    lost = name in ("large summed with small", "huge offset", "hidden offset")
    report = check(*SMOOTH[name])
    assert report.ok
    assert verdicts(report) == ["rounding" if lost else "ok"]


@pytest.mark.parametrize("name", SMOOTH)
def test_a_rule_a_thousandth_off_is_caught_and_named(name):
    function, value, dtype = SMOOTH[name]
    report = check(lambda x: function(scaled_gradient(1.001)(x)), value, dtype)
    assert verdicts(report) == ["wrong gradient"]
    assert "wrong in 'planted" in str(report)


@pytest.mark.parametrize(
    ("function", "value", "dtype"),
    [
        (mg.floor, 1e6 + 0.4, np.float64),
        (lambda x: x**3, 0, np.float64),
        (lambda x: 1 - mg.cos(x), 0, np.float64),
        (lambda x: x * 0.1 * 3 - x * 0.3, 0, np.float64),
        (third_less_parabola, 1, np.float32),
        (mg.tanh, 40, np.float32),
        (lambda x: mg.square(mg.exp(x)) + 1, -370, np.float64),
        (lambda x: mg.nn.softmax(mg.cumsum(mg.exp(x))), [40, 39, 41], np.float64),
        (mg.exp, np.zeros((0, 2)), np.float32),
    ],
)
def test_a_gradient_of_zero_raises_no_alarm(function, value, dtype):
    first = "rounding" if function is third_less_parabola else "ok"  # 1e-8 from float32's 1 / 3
    assert verdicts(check(function, value, dtype, order=2)) == [first, "ok"]


def test_every_op_of_the_table_passes_in_float32():
    checked = 0
    for row in ROWS:
        values = [x.astype(np.float32) if x.dtype.kind == "f" else x for x in row.inputs]
        feed = {mg.placeholder(x.dtype, x.shape): x for x in values}
        y, xs = row.build(mg, *feed), [x for x in feed if x.dtype.kind == "f"]
        if xs and y.dtype.kind == "f" and np.isfinite(mg.Session().run(y, feed)).all():
            checked += bool(mg.assert_gradients(y, xs, feed))
    assert checked > 100


def test_the_report_holds_the_numbers_of_the_worst_element():
    report = check(
        lambda x: scaled_gradient([1, 1, 1.5])(x) ** 2, [[1, 2, 3]], expected=[[2, 4, 6]]
    )
    (row,) = report.inputs
    assert (row.name, row.index, row.autodiff, row.expected) == ("x", (0, 2), 9, 6)
    assert row.numeric == pytest.approx(6)
    assert not report
    printed = " ".join(repr(report).splitlines()[2].split())
    assert printed == "x [0, 2] 9 6 6 3.3e-01 1 of 3 wrong gradient"


def test_a_rule_that_loses_its_digits_is_not_excused_by_its_own_rounding():
    @mg.custom_gradient
    def unstable(x):
        return 3 * x, lambda g: g * ((x + 3e-16) - x) / 1e-16  # 2.2 at x = 1

    (row,) = check(unstable, 1.0).inputs
    assert (row.verdict, row.numeric) == ("wrong gradient", pytest.approx(3))


@pytest.mark.parametrize("around", [lambda f: f, lambda f: lambda x: mg.map_fn(f, x)])
def test_a_rule_that_rounding_hides_even_alone_does_not_pass(around):
    hidden = mg.custom_gradient(lambda x: (1e18 + x, lambda g: 5 * g))
    assert verdicts(check_vector(around(hidden))) == ["untested"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("value", [[1, 2, 3], [30, 0, 1]])
def test_a_formula_for_a_sum_that_is_constant_tests_nothing(value, dtype):
    report = check(mg.nn.softmax, value, dtype, expected=np.zeros(3))
    assert verdicts(report) == ["untested"]
    assert not report.ok
    assert "grad_ys" in report.notes[-1]
    chances, dout = np.exp(value) / np.exp(value).sum(), np.array([1.0, -2.0, 0.5])
    right = chances * (dout - chances @ dout)
    assert check(mg.nn.softmax, value, dtype, grad_ys=dout, expected=right).ok
    assert check(mg.nn.softmax, value, dtype, grad_ys=[dout], expected=right, order=2).ok


def test_a_formula_of_zero_passes_where_nothing_depends_on_the_input():
    assert check(mg.floor, [0.5, 1.5], expected=[0, 0]).ok
    assert check(mg.square, 0, expected=0).ok


def test_expected_may_be_a_dict_of_some_inputs():
    a, b = mg.Variable(2.0, name="a"), mg.Variable(3.0, name="b")
    report = mg.check_gradients(a * b, [a, b], expected={"b:0": 2})
    assert [(row.ok, row.expected) for row in report.inputs] == [(True, None), (True, 2)]
    assert verdicts(mg.check_gradients(a * b, expected={b: 2, a: 2})) == ["ok", "wrong formula"]
    assert mg.check_gradients(a * b, [a, b], expected=lambda *x: {a: x[1], b: x[0]}).ok


def test_one_wrong_element_among_many_is_found():
    factor = np.ones(20_000)
    factor[12_345] = 1.01
    report = check(lambda x: mg.sin(scaled_gradient(factor)(x)), np.linspace(0.1, 1, 20_000))
    assert (report.inputs[0].verdict, report.inputs[0].index) == ("wrong gradient", (12_345,))


def test_blame_gives_the_line_that_built_the_op():
    x, feed = fed([1.0, 2.0])
    hidden = mg.tanh(x)
    wrong, line = scaled_gradient(2)(hidden), inspect.currentframe().f_lineno
    with pytest.raises(AssertionError, match=f"test_check_gradients.py:{line}"):
        mg.assert_gradients(mg.reduce_sum(mg.exp(wrong)), [x], feed)


def test_blame_finds_a_built_in_rule(monkeypatch):
    monkeypatch.setitem(vars(p.COS), "gradient", [lambda g, y, x: -1.001 * g * x.apply(p.SIN)])
    report = check(lambda x: mg.exp(mg.cos(mg.tanh(x), name="suspect")), [0.5, 1])
    assert "rule is wrong in 'suspect' (Cos)" in str(report)


def test_each_wrong_rule_is_named_for_its_own_input():
    a, b, c = (mg.Variable(1.0, name=name) for name in "abc")
    report = mg.check_gradients(scaled_gradient(2)(a) + mg.sin(b) + scaled_gradient(3)(c))
    assert verdicts(report) == ["wrong gradient", "ok", "wrong gradient"]
    assert str(report).count("rule is wrong in 'planted") == 2


@pytest.mark.parametrize("rule", [lambda g, x: 2 * x, lambda g, x: 2 * x * g[::-1]])
def test_a_rule_that_misuses_the_arriving_gradient_is_caught(rule):
    square = mg.custom_gradient(lambda x: (x * x, lambda g: rule(g, x)))
    assert not check(square, [1.0, 2.0, 3.0]).ok


@pytest.mark.parametrize("misuse", [abs, mg.nn.relu, lambda g: -abs(g), lambda g: mg.sqrt(g) ** 2])
@pytest.mark.parametrize("after", [mg.reduce_sum, mg.identity, lambda y: -mg.reduce_mean(y * y)])
@pytest.mark.parametrize("value", [2.0, [1.0, 2.0, 3.0]])
def test_a_rule_that_is_wrong_for_one_sign_of_the_arriving_gradient_is_caught(misuse, after, value):
    square = mg.custom_gradient(lambda x: (x * x, lambda g: misuse(g) * 2 * x))
    report = check(lambda x: after(square(x)), value)
    assert not report.ok
    assert "'<lambda>/CustomGradient'" in str(report)


def test_blame_gives_the_rules_own_line():
    def rule(factor, g):
        return factor * g

    wrong = mg.custom_gradient(lambda x: (x * 1, partial(rule, 2)))
    assert f"py:{rule.__code__.co_firstlineno}\n    def rule(" in str(check(wrong, 1.0))
    rules = [
        lambda g, y, a, b: g * b,
        lambda g, y, a, b: g * b,  # should be a
    ]
    product = p.Primitive("Product", np.multiply, rules)
    assert "# should be a" in str(check(lambda x: mg.sin(x).apply(product, x), 1.0))


def recurrence(step):
    return lambda x: mg.scan(lambda h, row: step(h * x[0] + row), x, x[1])


def halved_until_small(step):
    return lambda x: mg.while_loop(lambda h: mg.norm(h) > 0.3, lambda h: step(h) / 2, [x])


def branching(step):
    return lambda x: mg.cond(x[0] > 0, lambda: step(x) * x, lambda: mg.sqrt(-x))


def nested(step):
    return lambda x: mg.map_fn(lambda k: branching(step)(recurrence(mg.sin)(x * k) + 2), x)


LOOPS = pytest.mark.parametrize("around", [recurrence, halved_until_small, branching, nested])


def check_vector(function, **options):
    x = mg.placeholder(mg.float32, [None], "x")
    return mg.check_gradients(function(x), x, {x: [0.7, 1.2, -0.4]}, **options)


@LOOPS
def test_loops_and_branches_pass_to_second_order(around):
    assert verdicts(check_vector(around(mg.tanh), order=2)) == ["ok", "ok"]


@LOOPS
def test_a_wrong_rule_inside_a_body_is_named(around):
    report = check_vector(around(scaled_gradient(1.001)))
    assert verdicts(report) == ["wrong gradient"]
    assert "planted/CustomGradient' (CustomGradient)" in report.notes[0]
    assert "g * factor" in report.notes[1]


@pytest.mark.parametrize(
    ("step", "verdict", "named"),
    [
        (lambda row: row * mg.stop_gradient(row), "wrong gradient", "'map/StopGradient'"),
        (lambda row: abs(row - np.float32(1.2)), "kink", "kink in 'map/Abs'"),
        (lambda row: mg.sin(mg.log(row)), "not finite", "value of 'map/Log'"),
        (lambda row: mg.sqrt(row - np.float32(-0.4)), "not finite", "gradient of 'map/Sqrt'"),
    ],
)
def test_a_stop_a_kink_or_a_nan_inside_a_body_is_named(step, verdict, named):
    report = check_vector(lambda x: mg.map_fn(step, x))
    assert verdicts(report) == [verdict]
    assert named in report.notes[-1].splitlines()[0]


def test_a_nan_is_followed_out_of_a_branch_and_not_into_the_side_left_out():
    def function(x):
        unused, used = mg.sqrt(x, "unused"), mg.log(x, "used")
        return mg.cond(x[0] < 0, lambda: unused * 2, lambda: used * 2)

    assert "value of 'used'" in check_vector(function).notes[0]


def test_a_body_may_draw_numbers_and_update_variables():
    w, rounds = mg.Variable(0.5), mg.Variable(0.0, trainable=False)

    def step(h, row):
        return mg.sin(h * w + row * mg.random_normal([])) * rounds.assign_add(1.0)

    assert mg.check_gradients(mg.foldl(step, mg.constant([1.0, 2.0]), w), order=2).ok


@pytest.mark.parametrize(
    ("function", "value", "dtype", "origin"),
    [
        (scaled_gradient(np.nan), 1, np.float64, "gradient of 'planted"),
        (lambda x: mg.sqrt(x * x * x), 0, np.float64, "gradient of 'Sqrt'"),
        (lambda x: mg.log(x) + 1, -1, np.float64, "value of 'Log'"),
        (lambda x: mg.log(2 + mg.exp(x)), 100, np.float32, "value of 'Exp'"),
    ],
)
def test_nan_fails_and_its_origin_is_named(function, value, dtype, origin):
    report = check(function, value, dtype)
    assert not report.ok
    assert verdicts(report) == ["not finite"]
    assert origin in str(report)


@pytest.mark.parametrize(
    ("function", "value"),
    [
        (mg.nn.relu, 0),
        (lambda x: abs(x - 1e6), 1e6),
        (mg.reduce_max, [3, 3, 1]),
        (mg.norm, [0, 0]),
        (mg.floor, 2),
        (mg.sign, 0),
        (lambda x: x**1.5, 0),
        (lambda x: mg.nn.relu(x) - mg.nn.relu(-x), 0),
        (mg.nn.relu, np.arange(-500, 500) // 100),
    ],
)
def test_a_kink_is_reported_and_is_no_failure(function, value):
    report = check(function, value)
    assert report.ok
    assert verdicts(report) == ["kink"]


def test_a_kink_that_only_the_second_derivative_feels():
    assert verdicts(check(lambda x: x * mg.nn.relu(x), 0, order=2)) == ["ok", "kink"]


def test_relu_at_zero_gives_both_slopes():
    assert "0 on the left and 1 on the right" in str(check(mg.nn.relu, 0))


def test_a_kink_excuses_no_error():
    steep = mg.custom_gradient(lambda x: (mg.nn.relu(x), lambda g: g * 5))
    assert not check(steep, 0).ok
    assert not check(lambda x: mg.nn.relu(scaled_gradient(1.001)(x)), np.arange(999) % 3).ok
    assert check(mg.nn.relu, 0, expected=1.0).ok
    assert verdicts(check(mg.nn.relu, 0, expected=2.0)) == ["wrong formula"]


@pytest.mark.parametrize("choose", [mg.where, lambda c, a, b: mg.cond(c, lambda: a, lambda: b)])
def test_a_branch_that_is_taken_only_at_this_point_is_named(choose):
    # Each is smooth: x and x**4. At 0 autodiff sees only the other branch.
    report = check(lambda x: choose(mg.equal(x, 0, "lone"), 0 * x, x), 0)
    assert verdicts(report) == ["wrong gradient"]
    assert "The condition is 'lone'" in report.notes[0]
    report = check(lambda x: choose(mg.greater(x * x, 0, "touching"), x**4, x * x), 0, order=2)
    assert verdicts(report) == ["ok", "wrong gradient"]
    assert "The condition is 'touching'" in report.notes[0]


def test_stop_gradient_is_named_and_can_be_held_fixed():
    x, feed = fed(3.0)
    held = mg.stop_gradient(x, name="held")
    report = mg.check_gradients(x * held, x, feed)
    assert not report.ok
    assert "'held' (StopGradient)" in str(report)
    assert mg.check_gradients(x * held, x, {**feed, held: 3.0}).ok


def test_second_order_catches_a_rule_that_is_right_only_in_value():
    cube = mg.custom_gradient(lambda x: (x**3, lambda g: g * 3 * x * mg.stop_gradient(x)))
    assert verdicts(check(cube, [1.0, 2.0], order=2)) == ["ok", "wrong gradient"]
    assert verdicts(check(log1pexp, [-1.0, 2.0], order=2)) == ["ok", "ok"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("at_optimum", [False, True])
def test_the_formula_of_a_regression(dtype, at_optimum):
    random = np.random.default_rng(0)
    xs = random.normal(5, 2, 500).astype(dtype)
    ys = (3 * xs + random.normal(size=500)).astype(dtype)
    start = np.polyfit(xs, ys, 1).astype(dtype) if at_optimum else np.ones(2, dtype)
    w, b = map(mg.Variable, start)
    loss = mg.reduce_mean(mg.square(w * xs + b - ys))

    def formula(w, b):
        error = dtype(w) * xs + dtype(b) - ys
        return [2 * np.mean(xs * error), 2 * np.mean(error)]

    assert verdicts(mg.check_gradients(loss, [w, b], expected=formula)) == ["ok", "ok"]
    dw, db = formula(*start)
    for wrong in [dw * 1.001 + 0.01 * at_optimum, np.nan]:
        report = mg.check_gradients(loss, expected=[wrong, db])
        assert verdicts(report) == ["wrong formula", "ok"]


def test_graph_and_session_stay_as_they_were():
    mg.set_random_seed(1)
    w, calls = mg.Variable([1.0, 2.0, 3.0]), mg.Variable(0.0)
    noise = mg.random_normal([3])
    loss = mg.reduce_sum(w * noise) * calls.assign_add(1.0)
    init = mg.global_variables_initializer()
    session, untouched = mg.Session(), mg.Session()
    for each in (session, untouched):
        each.run(init)
        each.run(loss)
    names = [node.name for node in loss.graph.nodes]

    next_draw = untouched.run(noise)
    assert mg.check_gradients(loss, w, session=session, expected=2 * next_draw, order=2).ok
    assert [node.name for node in loss.graph.nodes] == names
    assert session.run(calls) == 1
    np.testing.assert_array_equal(session.run(noise), next_draw)


def test_a_network_with_dropout_passes():
    x, feed = fed(np.random.default_rng(0).normal(size=(20, 8)), np.float32)
    hidden = mg.nn.dropout(mg.layers.dense(mg.reshape(x, [-1, 8]), 16, mg.nn.relu), 0.5)
    logits = mg.layers.dense(hidden, 3)
    losses = mg.nn.sparse_softmax_cross_entropy_with_logits(labels=np.arange(20) % 3, logits=logits)
    assert verdicts(mg.check_gradients(mg.reduce_mean(losses), feed_dict=feed)) == ["ok"] * 4


def test_a_thicket_of_kinks_beside_the_point_raises_no_alarm():
    random = np.random.default_rng(0)
    for _ in range(20):
        corners, slopes = 10 ** random.uniform(-9, -2, 30), random.normal(size=30) * 1e-7
        x, feed = fed(0.0)
        y = 1 + mg.reduce_sum(slopes * abs(x - corners * random.choice([-1, 1], 30)))
        assert mg.check_gradients(y, x, feed).ok


@pytest.mark.parametrize("hinge", [mg.nn.relu, lambda z: mg.where(z > 0, z, 0)])
def test_kinks_too_slight_to_measure_beside_an_exact_zero_raise_no_alarm(hinge):
    """As at a bias of 0, late in a deep network whose activations have dwindled."""
    random = np.random.default_rng(7)
    corners, slopes = random.normal(size=200) * 3e-9, random.normal(size=200) * 3e-5
    report = check(lambda x: 1 + 0.03 * x + mg.reduce_sum(slopes * hinge(x - corners)), 0.0)
    assert verdicts(report) == ["kink"]


def test_a_custom_gradient_that_reads_another_tensor_fails_even_after_a_relu():
    def function(x):
        hidden = mg.nn.relu(x)
        return mg.custom_gradient(lambda z: (z * hidden, lambda g: g * hidden))(x)

    assert verdicts(check(function, [1.0, -1.0])) == ["wrong gradient"]


def test_any_tensor_can_be_an_input_and_the_default_session_gives_the_values():
    w, unused = mg.Variable(0.0, name="w"), mg.Variable(1.0, name="unused")
    twice = 2 * w
    with mg.Session() as session:
        session.load({w: 3, unused: 1})
        report = mg.check_gradients(twice * w, ["w:0", twice, unused])
    assert [row.autodiff for row in report.inputs] == [12, 3, 0]
    assert report.ok
    assert "does not depend on 'unused'" in str(report)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: mg.check_gradients(x * x, x), "needs a value for 'x:0'"),
        (lambda x: mg.check_gradients(x * x, feed_dict={x: 1}), "Name the inputs"),
        (lambda x: mg.check_gradients(x > 0, x, {x: 1}), "Only float tensors"),
        (lambda x: mg.check_gradients(x, x, {x: 1}, order=3), "order is 1 or 2"),
        (lambda x: mg.check_gradients(x, x, {x: [1, 2]}, grad_ys=[1, 2, 3]), r"in shape \(2,\)"),
        (lambda x: mg.check_gradients(x, x, {x: 1}, expected={-x: 1}), "which is no input"),
        (lambda x: mg.check_gradients(x, [x], {x: 1}, expected=[1, 2]), "one gradient for each"),
        (
            lambda x: mg.check_gradients(x, x, {x: [1, 2]}, expected=[[1], [1]]),
            "shape of its input",
        ),
        (lambda x: mg.check_gradients(x, x, session=mg.Session(graph=mg.Graph())), "another graph"),
    ],
)
def test_mistakes_get_a_clear_error(call, message):
    with pytest.raises(mg.errors.InvalidArgumentError, match=message):
        call(mg.placeholder(mg.float32, name="x"))
