import json
import subprocess
import sys
from pathlib import Path

import pytest

from minigraph.models import datasets
from minigraph.models.cli import main

FIRES = [datasets.FIRE_THEFT_CSV, "--target", "theft"]
# Marks every extra as missing, which is how Python sees a package that is not installed.
WITHOUT_EXTRAS = """
import sys
for name in "numba scipy pandas matplotlib pygraphviz openpyxl sklearn tqdm".split():
    sys.modules[name] = None
from minigraph.models.cli import main
sys.exit(main())
"""


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main(list(arguments)), *capsys.readouterr())


def test_fit_then_predict(run):
    status, out, err = run("fit", *FIRES, "--degree", "auto", "--json", "--save", "model.json")
    result = json.loads(out)
    assert (status, err, result["rows"], result["degree"]) == (0, "", 42, 3)
    assert result["intercept"] == pytest.approx(-15.1136093402)
    cubic = {"fire": 11.8474046636, "fire^2": -0.777694397968, "fire^3": 0.01440239118}
    assert result["coefficients"] == pytest.approx(cubic)
    assert result["r2"] == pytest.approx(1 - 0.236241386344 * 42 / 41)

    Path("new.csv").write_text("New districts\nname;FIRE\na;0\nb;1,0\n")
    expected = pytest.approx([-15.1136093402, -15.1136093402 + sum(cubic.values())])
    status, out, err = run("predict", "model.json", "new.csv")
    assert status == 0 and list(map(float, out.split()[1:])) == expected and "row 1" in err
    assert (
        json.loads(run("predict", "model.json", "new.csv", "--json")[1])["predictions"] == expected
    )


def test_held_out_rows_are_not_fitted(run):
    result = json.loads(run("fit", *FIRES, "--test-size", "0.25", "--solver", "gd", "--json")[1])
    assert (result["rows"], result["test"]["rows"]) == (31, 11)


def test_warnings_leave_the_json_clean(run):
    Path("a.csv").write_text("x,k,y\n1,7,3\n2,7,5\n")
    status, out, err = run("fit", "a.csv", "--target", "y", "--json")
    result = json.loads(out, parse_constant=pytest.fail)
    assert status == 0 and result["coefficients"] == pytest.approx({"x": 2, "k": 0})
    assert err.startswith("minigraph: warning:") and "'k'" in err


def test_pictures(run):
    pytest.importorskip("matplotlib")
    status, out, _ = run("fit", *FIRES, "--plot", "fit.png", "--graph", "graph.dot")
    assert status == 0 and "RMSE" in out
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")
    assert "prediction" in Path("graph.dot").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("fit a.csv --target y --save ./a.csv", "the table itself"),
        ("fit a.csv --target y --save b.csv", "a table's name"),
        ("fit a.csv --target y --save m.png --plot m.png", "two outputs"),
        ("fit a.csv --target y --save nowhere/m.json", "does not exist"),
        ("fit a.csv --target y --features x Y", "twice"),
        ("fit a.csv --target y --degree 1000000", "from 1 to 30"),
        ("fit a.csv --target y --degree 3", "Use degree 2"),
        ("fit a.csv --target y --test-size 20", "between 0 and 1"),
        ("fit a.csv --target z", "no column 'z'"),
        ("fit missing.csv --target y", "missing.csv: No such file"),
        ("predict a.csv a.csv", "not a saved minigraph model"),
        ("demo --out a.csv", "a.csv"),
    ],
)
def test_a_mistake_is_one_line_and_changes_nothing(run, arguments, message):
    table = "x,y\n1,2\n2,3\n3,5\n"
    Path("a.csv").write_text(table)
    status, out, err = run(*arguments.split())
    assert (status, out, err.count("\n")) == (1, "", 1) and message in err
    assert [path.read_text() for path in Path().iterdir()] == [table]


def test_demo_meets_the_published_figures(run):
    pytest.importorskip("matplotlib")
    status, out, _ = run("demo")
    rows = [line.split() for line in out.splitlines() if line.startswith(("1 ", "x"))]
    sgd = [-0.0027736, 0.5521827, -0.2213118, 0.2931574, 0.2319304]
    sgd += [0.1196232, -0.4178921, -0.7707534, 0.5549336]
    assert [float(row[1]) for row in rows] == pytest.approx(sgd, abs=2e-6)
    assert [row[2] for row in rows[-4:]] == ["0.2498099", "-0.3918505", "-0.9300471", "0.5648213"]
    assert status == 0 and "passed" in out
    assert Path("minigraph-demo/fits.png").exists() and Path("minigraph-demo/graph.dot").exists()


@pytest.mark.parametrize(
    "arguments, status, expected",
    [
        (["demo"], 0, ["passed", "graph.dot", "`plot` extra"]),
        (["fit", *FIRES], 0, ["RMSE", "`stats` extra"]),
        (["fit", *FIRES, "--plot", "a.png"], 1, ["`plot` extra"]),
        (["fit", "a.xlsx", "--target", "y"], 1, ["`stats` extra"]),
    ],
)
def test_without_extras(tmp_path, arguments, status, expected):
    command = [sys.executable, "-c", WITHOUT_EXTRAS, *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == status and "Traceback" not in done.stderr
    assert all(text in done.stdout + done.stderr for text in expected)
