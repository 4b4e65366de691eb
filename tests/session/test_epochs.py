"""`run_epochs` means one `run` for each batch."""

import cProfile
import pstats

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimizer_table import OPTIMIZERS

import minigraph as mg
from minigraph.session import epochs as epochs_module

RANDOM = np.random.default_rng(0)
XS, YS = RANDOM.normal(size=(23, 3)), RANDOM.normal(size=23)


def started(path):
    session = mg.Session(**path)
    session.run(mg.global_variables_initializer())
    return session


def regression(optimizer="descent", dtype=mg.float64):
    x, y = mg.placeholder(dtype, [None, 3], "x"), mg.placeholder(dtype, [None], "y")
    rate, w, b = (
        mg.placeholder(dtype, []),
        mg.Variable(mg.zeros([3], dtype)),
        mg.Variable(0, dtype=dtype),
    )
    errors = x @ w + b - y
    loss = mg.reduce_mean(errors**2)
    train = OPTIMIZERS[optimizer][0](mg, rate).minimize(loss, mg.train.get_or_create_global_step())
    return x, y, rate, {"train": train, "loss": loss, "rows": errors, "w": w}


def assert_like_a_loop(path, fetches, data, fixed, epochs, batch_size, shuffle):
    by_hand, by_epochs, random = (
        started({"kernels": "never"}),
        started(path),
        np.random.default_rng(5),
    )
    rows, expected = len(next(iter(data.values()))), []
    for _ in range(epochs):
        order = random.permutation(rows) if shuffle else np.arange(rows)
        for start in range(0, rows, batch_size or rows):
            batch = {x: np.asarray(v)[order[start:][:batch_size]] for x, v in data.items()}
            expected.append(by_hand.run(fetches, batch | fixed))
    found = by_epochs.run_epochs(
        fetches,
        data,
        epochs=epochs,
        batch_size=batch_size,
        shuffle=shuffle,
        seed=5,
        feed_dict=fixed,
    )
    assert found.pop("train") is None
    assert found["loss"].shape == (len(expected),)
    for key, column in found.items():
        assert type(column) is (np.ndarray if key == "loss" else list)
        for got, step in zip(column, expected, strict=True):
            assert_allclose(got, step[key], rtol=1e-9, atol=1e-12, strict=True)
    for got, want in zip(*(s.run(mg.global_variables()) for s in (by_epochs, by_hand))):
        assert_allclose(got, want, rtol=1e-9)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_every_optimizer_with_a_shuffle_and_a_short_last_batch(optimizer, path):
    x, y, rate, fetches = regression(optimizer)
    assert_like_a_loop(path, fetches, {x: XS, y: YS}, {rate: 0.05}, 3, 5, shuffle=True)


@pytest.mark.parametrize("batch_size", [None, 1, 7, 11, 100])
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("buffer_bytes", [1, 700, 2000, 2**20])
def test_every_way_to_cut_the_rows(batch_size, shuffle, buffer_bytes, path, monkeypatch):
    monkeypatch.setattr(epochs_module, "_BUFFER_BYTES", buffer_bytes)
    monkeypatch.setattr(epochs_module, "_CONVERTED_WHOLE_BYTES", buffer_bytes)
    monkeypatch.setattr(epochs_module, "_MICROSECONDS_A_CALL", 100)
    x, y, rate, fetches = regression()
    data = {x: np.asfortranarray(XS), y: YS.tolist()}
    assert_like_a_loop(path, fetches, data, {rate: 0.05}, 5, batch_size, shuffle)


def test_a_step_that_no_one_kernel_can_take(path):
    mg.set_random_seed(1)
    x, y, rate, fetches = regression()
    fetches["noise"] = mg.nn.dropout(fetches["rows"], 0.5)
    fetches["positive"] = mg.where(y > 0)
    assert_like_a_loop(path, fetches, {x: XS, y: YS}, {rate: 0.05}, 2, 10, shuffle=True)


def test_no_epochs(path):
    x, y, rate, fetches = regression()
    found = started(path).run_epochs(
        fetches, {x: XS, y: YS}, epochs=0, batch_size=5, feed_dict={rate: 1}
    )
    assert (found["loss"].shape, found["rows"]) == ((0,), [])


def test_an_error_keeps_the_steps_before_it(path):
    x, y, rate, fetches = regression()
    ys, session = np.where(np.arange(23) == 16, np.nan, YS), started(path)
    with pytest.raises(mg.DivergenceError, match="'y:0'"):
        session.run_epochs(fetches, {x: XS, y: ys}, batch_size=5, feed_dict={rate: 0.1})
    assert session.run("global_step:0") == 3


@pytest.mark.parametrize(
    ("ys", "options", "match"),
    [
        (YS[1:], {}, "23 for 'x:0', 22 for 'y:0'"),
        (1.0, {}, "has no rows"),
        (YS, {"batch_size": 0}, "batch_size"),
        (YS, {"epochs": 1.5}, "epochs"),
        (YS, {"epochs": 10**13}, "the limit is"),
    ],
)
def test_bad_arguments(ys, options, match):
    x, y, rate, fetches = regression()
    with pytest.raises(mg.MinigraphError, match=match):
        started({"kernels": "never"}).run_epochs(
            fetches, {x: XS, y: ys}, feed_dict={rate: 1}, **options
        )


def test_a_progress_bar_only_on_a_terminal_or_on_request(capsys):
    pytest.importorskip("tqdm")
    x, session = mg.placeholder(mg.float32), mg.Session()
    session.run_epochs(x, {x: YS}, batch_size=1)
    assert capsys.readouterr().err == ""
    session.run_epochs(x, {x: YS}, batch_size=1, progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("microseconds", [0.3, 1, 30_000])
@pytest.mark.parametrize("limit", [0, 4, 5, 13])
def test_a_step_that_fails_keeps_those_before_it(path, limit, microseconds, monkeypatch):
    monkeypatch.setattr(epochs_module, "_MICROSECONDS_A_CALL", microseconds)
    x, steps, total = mg.placeholder(mg.int32, [None]), mg.Variable(0), mg.Variable(0)
    with mg.control_dependencies([mg.Assert(steps < limit, [steps])]):
        step = mg.group(steps.assign_add(1), total.assign(total * 2 + mg.reduce_sum(x)))
    session = started(path)
    with pytest.raises(mg.errors.InvalidArgumentError, match=rf"failed: \[{limit}\]"):
        session.run_epochs(step, {x: np.arange(10)}, epochs=6, batch_size=2)
    expected = sum((4 * (at % 5) + 1) * 2 ** (limit - 1 - at) for at in range(limit))
    assert session.run([steps, total]) == [limit, expected]


def test_ctrl_c_leaves_the_variables_of_a_whole_step(path, ctrl_c):
    x, counters = mg.placeholder(mg.int64), [mg.Variable(np.int64([0] * n)) for n in (1, 3, 500)]
    step, session = mg.group([v.assign(v + x) for v in counters]), started(path)
    session.run_epochs(step, {x: [1]})
    for _ in range(5):
        with pytest.raises(KeyboardInterrupt):
            ctrl_c(0.03)
            session.run_epochs(step, {x: [1]}, epochs=10**9)
        (steps,) = set(np.concatenate(session.run(counters)))
        assert steps < 10**9


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_kernel_takes_the_steps_without_python(shuffle):
    pytest.importorskip("llvmlite")
    x, total = mg.placeholder(mg.float64, [None]), mg.Variable(np.float64(0))
    add, session = total.assign_add(mg.reduce_sum(x)).op, mg.Session(kernels="always")
    session.run(total.initializer)
    session.run_epochs(add, {x: np.ones(1000)}, batch_size=2)
    with cProfile.Profile() as profile:
        session.run_epochs(add, {x: np.ones(1000)}, epochs=20, batch_size=2, shuffle=shuffle)
    assert session.run(total) == 21_000 and pstats.Stats(profile).total_calls < 2000


def test_a_single_batch_is_shuffled():
    x, random = mg.placeholder(mg.float64), np.random.default_rng(0)
    orders = np.array([random.permutation(6) for _ in range(4)])
    for fetch, expected in [(x[0], orders[:, 0]), (mg.reduce_sum(x * YS[:6]), orders @ YS[:6])]:
        found = mg.Session().run_epochs(fetch, {x: np.arange(6)}, epochs=4, shuffle=True, seed=0)
        assert_allclose(found, expected)


def test_a_shape_that_depends_on_shuffled_values():
    x = mg.placeholder(mg.float64, [None])
    last = mg.argmax(mg.where(x > 0)[:, 0])
    assert mg.Session().run_epochs(last, {x: np.ones(6)}, batch_size=3, shuffle=True).tolist() == [
        2,
        2,
    ]
