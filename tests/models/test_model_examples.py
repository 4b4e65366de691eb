"""The scripts in examples/, against published figures."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

EXAMPLES = Path(__file__).parents[2] / "examples"
AFTER_SGD = {
    1: [-0.002773606, 0.552182734],
    2: [-0.2213118, 0.2931574, 0.2319304],
    3: [0.1196232, -0.4178921, -0.7707534, 0.5549336],
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    def script(name, *arguments, needs=("matplotlib",)):
        for package in needs:
            pytest.importorskip(package)
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(EXAMPLES / name))

    return script


def estimates(model):
    return [model.intercept_, *model.coef_]


def test_cubic_by_sgd(run):
    assert_allclose(run("cubic_by_sgd.py", needs=())["coefficients"], AFTER_SGD[3], atol=2e-6)


def test_a_session_and_a_fit_import_nothing_heavy():
    code = (
        f"import runpy, sys; runpy.run_path({str(EXAMPLES / 'cubic_by_sgd.py')!r})\n"
        "assert 'minigraph.models.fitting.regression' not in sys.modules\n"
        "from minigraph.models import LinearRegression; LinearRegression().fit([1, 2], [1, 2])\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"llvmlite", "scipy", "pandas", "matplotlib", "sklearn", "graphviz"} & set(loaded)


def test_choosing_a_degree(run):
    trained = run("choosing_a_degree.py")["trained"]
    for degree, published in AFTER_SGD.items():
        assert_allclose(estimates(trained[degree]), published, atol=2e-6)


def test_minibatch_regression(run):
    script = run("minibatch_regression.py", needs=())
    train, test, *_ = np.median([script["experiment"](seed) for seed in range(50)], axis=0)
    assert 22.5 < train < 26.5 and 23 < test < 30
    assert script["best"].summary().mse == pytest.approx(21.894831181729, rel=1e-12)


def test_search_and_descent(run, capsys):
    found = [estimates(model) for model in run("search_and_descent.py")["models"].values()]
    searches = [[-5250, 74750], [-5350, 74650], [-647050, 176500], [0, 73900]]
    lines = [[-652096.523673282, 177324.196045616], [-663283.910582522, 179098.591897841]]
    assert_allclose(found, searches + lines, rtol=1e-9)
    assert "0.0247866" in capsys.readouterr().out and Path("descent.gif").exists()


def test_table_to_model_on_its_bundled_set(run):
    script = run("table_to_model.py", needs=("matplotlib", "pandas"))
    X, y = script["X"], script["y"]
    best = np.linalg.lstsq(np.column_stack([np.ones(506), X]), y)[0]
    assert_allclose(estimates(script["model"]), best, rtol=1e-7)
    assert not script["untrained"].predict(X).any()


@pytest.mark.parametrize(
    "columns, published",
    [
        (["price", "size"], [37.5623470267, 6.63303602693]),
        ([], [132.089988688, -20.3215066781, -13.9824964822, 7.59329825406]),
    ],
)
def test_table_to_model_on_cracow(run, reference_data, columns, published):
    path = reference_data / "cracow_apartments.csv"
    model = run("table_to_model.py", path, *columns, needs=("matplotlib", "pandas"))["model"]
    assert_allclose(estimates(model), published, rtol=1e-6)


def test_two_decays_lie_within_their_error_bars(run):
    model = run("curve_fit.py", needs=("matplotlib", "scipy"))["model"]
    assert (abs(model.params_ - [5, 0.8, 2, 7]) < 2 * model.params_stderr_).all()
    assert (model.params_stderr_ < 0.03 * model.params_).all()
