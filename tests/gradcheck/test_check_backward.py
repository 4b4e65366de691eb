"""Backward passes as a course's assignments have them, and the mistakes that students make."""

import numpy as np
import pytest

import minigraph as mg

RANDOM = np.random.default_rng(0)
X, W, B = (RANDOM.normal(size=shape) for shape in [(5, 3), (3, 3), (3,)])


def verdicts(report):
    return [row.verdict for row in report.inputs]


def affine(x, w, b):
    return x @ w + b


def affine_backward(dout, x, w, b):
    return dout @ w.T, x.T @ dout, dout.sum(0)


def batch_norm(x):
    return (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5)


def batch_norm_backward(dout, x, forgetful=False):
    out = batch_norm(x)
    through_variance = 0 if forgetful else out * (dout * out).mean(0)
    return (dout - dout.mean(0) - through_variance) / np.sqrt(x.var(0) + 1e-5)


def test_right_passes_raise_no_alarm():
    report = mg.assert_backward(affine, affine_backward, X, W.astype(np.float32), B.tolist())
    assert [(row.name, row.verdict, row.differing, row.tested) for row in report.inputs] == [
        *[("x", "ok", 0, 15), ("w", "ok", 0, 9), ("b", "ok", 0, 3)]
    ]
    assert all(row.relative_error < 1e-9 for row in report.inputs)
    assert verdicts(mg.check_backward(batch_norm, batch_norm_backward, X)) == ["ok"]
    assert mg.check_backward(np.tanh, lambda d, x: d / np.cosh(x) ** 2, RANDOM.normal(size=500)).ok


def test_a_forgotten_term_is_caught_though_the_sum_hides_it():
    assert abs(batch_norm_backward(np.ones_like(X), X, forgetful=True)).max() == 0
    with pytest.raises(AssertionError, match=r"15 of 15 +wrong gradient"):
        mg.assert_backward(batch_norm, lambda dout, x: batch_norm_backward(dout, x, True), X)


@pytest.mark.parametrize(
    ("at", "slip", "named"),
    [
        (1, lambda dout, x: 2 * x.T @ dout, "is 2 times the true one"),
        (2, lambda dout, x: dout.mean(0), "is 0.2 (1/5) times the true one"),
        (1, lambda dout, x: -x.T @ dout, "has the wrong sign"),
        (1, lambda dout, x: dout.T @ x, "is transposed"),
        (0, lambda dout, x: W @ dout.T, "is transposed"),
        (2, lambda dout, x: dout, "A sum over axis 0 is missing"),
        (1, lambda dout, x: x.T @ np.ones_like(dout), "ignores dout"),
    ],
)
def test_a_usual_mistake_is_named_for_its_own_input(at, slip, named):
    def slipped(dout):
        right = affine_backward(dout, X, W, B)
        return [*right[:at], slip(dout, X), *right[at + 1 :]]

    feed = {mg.placeholder(mg.float64, name=name): x for name, x in zip("xwb", (X, W, B))}
    dout = RANDOM.normal(size=X.shape)
    for report in (
        mg.check_backward(affine, lambda dout, *_: slipped(dout), X, W, B),
        mg.check_gradients(affine(*feed), [*feed], feed, grad_ys=dout, expected=slipped(dout)),
    ):
        assert [row.ok for row in report.inputs] == [place != at for place in range(3)]
        assert named in report.notes[-1]
        assert f"'{'xwb'[at]}'" in report.notes[-1]


def test_the_totals_count_the_wrong_elements_and_no_mistake_is_made_up():
    report = mg.check_backward(np.square, lambda d, x: d * [2, 4, 7, 9], [1.0, 2.0, 3.0, 4.0])
    assert (report.inputs[0].differing, report.inputs[0].tested) == (2, 4)
    assert "The gradient for" not in str(report)
    x = mg.constant([1.0, 2.0, 3.0, 4.0])
    (row,) = mg.check_gradients(x * x, x, expected=[2, 4, 7, 10]).inputs
    assert (row.relative_error, row.differing, row.tested) == (pytest.approx(2 / 10), 2, 4)


def test_a_mistake_is_named_in_a_large_array_too():
    report = mg.check_backward(np.sin, lambda d, x: -d * np.cos(x), RANDOM.normal(size=(40, 30)))
    assert "wrong sign" in report.notes[-1]


def test_labels_settings_and_work_in_place():
    def loss(scores, labels, scale):
        scores -= scores.max(1, keepdims=True)
        return scale * np.mean(np.log(np.exp(scores).sum(1)) - scores[range(5), labels])

    def backward(dout, scores, labels, scale):
        np.exp(scores, out=scores)
        scores /= scores.sum(1, keepdims=True)
        scores[range(5), labels] -= 1
        dout *= scale / 5
        return dout * scores

    scores, labels = X.copy(), np.arange(5) % 3
    assert verdicts(mg.check_backward(loss, backward, scores, labels, 3)) == ["ok"]
    assert mg.check_backward(loss, lambda *a: (backward(*a), None, None), scores, labels, 3).ok
    report = mg.check_backward(loss, lambda d, *a: backward(1.0, *a), scores, labels, 3)
    assert "ignores dout" in report.notes[-1]
    assert not mg.check_backward(loss, lambda d, *a: backward(abs(d), *a), scores, labels, 3).ok
    np.testing.assert_array_equal(scores, X)


def test_a_layer_may_keep_a_cache():
    class Exp:
        def forward(self, logits):
            self.out = np.exp(logits)
            return self.out

        def backward(self, dout, logits):
            return dout * self.out

    layer = Exp()
    assert mg.assert_backward(layer.forward, layer.backward, X).inputs[0].name == "logits"


def test_a_kink_passes_and_excuses_no_error():
    x = np.arange(-25.0, 25)
    assert verdicts(mg.check_backward(abs, lambda d, x: d * np.sign(x), x)) == ["kink"]
    assert not mg.check_backward(abs, lambda d, x: d * np.sign(x) * (x != 7), x).ok


def test_what_cannot_be_measured_does_not_pass():
    assert verdicts(mg.check_backward(lambda x: 1e18 + x, lambda d, x: 5 * d, 0.3)) == ["untested"]
    assert verdicts(mg.check_backward(np.sin, lambda d, x: d * np.nan, 0.3)) == ["not finite"]


@pytest.mark.parametrize(
    ("forward", "backward", "arrays", "message"),
    [
        (np.sin, np.multiply, [[1, 2]], "array of floats"),
        (lambda x: (x, "cache"), np.multiply, [X], "one float64 array"),
        (lambda x: x.astype(np.float32), np.multiply, [X], "not float32"),
        (lambda x: x * RANDOM.random(), np.multiply, [X], "Seed its draws"),
        (affine, lambda dout, x, w, b: (x, w), [X, W, B], "must return 3"),
        (np.sin, lambda dout, x: None, [X], "must return 1"),
    ],
)
def test_mistakes_get_a_clear_error(forward, backward, arrays, message):
    with pytest.raises(mg.errors.InvalidArgumentError, match=message):
        mg.check_backward(forward, backward, *arrays)


def test_a_gradient_for_integers_is_not_passed_untested():
    arrays = np.arange(3), np.ones(3)
    with pytest.raises(mg.errors.InvalidArgumentError, match="Pass floats"):
        mg.check_backward(np.multiply, lambda dout, x, w: (dout * 0, dout * x), *arrays)
    assert mg.check_backward(np.multiply, lambda dout, x, w: (None, dout * x), *arrays)
