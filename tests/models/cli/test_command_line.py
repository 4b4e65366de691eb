import io
import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from minigraph.models import datasets
from minigraph.models.cli import main

pytest.importorskip("pandas")

FIRES = [datasets.FIRE_THEFT_CSV, "--target", "theft"]
# Marks every extra as missing, which is how Python sees a package that is not installed.
WITHOUT_EXTRAS = """
import sys
for name in "llvmlite scipy pandas matplotlib pygraphviz openpyxl sklearn tqdm".split():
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


MESSY = """id,Floor Area,town,rooms,price
1,10,Oslo,1,135
2,20,Bergen,2,240
3,NA,Oslo,1,999
4,30,Oslo,2,345
5,40,Bergen,1,430
6,50,Oslo,-200,999
7,60,Bergen,2,640
"""


def test_missing_values_categories_and_ids(run):
    Path("a.csv").write_text(MESSY)
    options = "--target price --missing -200 --categories rooms --json --save m.json"
    status, out, err = run("fit", "a.csv", *options.split())
    result = json.loads(out)
    expected = {"Floor Area": 10, "town[Oslo]": 5, "rooms[2]": 10}
    assert status == 0 and result["coefficients"] == pytest.approx(expected)
    assert result["dropped_rows"] == [4, 7] and "2 rows (4, 7)" in err and "'id'" in err

    Path("b.csv").write_text("rooms,town,floor_area\n2,Oslo,15\n2,?,15\n2,Oslo,100\n")
    status, out, err = run("predict", "m.json", "b.csv")
    found = pytest.importorskip("pandas").read_csv(io.StringIO(out))["prediction"].tolist()
    assert found == pytest.approx([195, math.nan, 1045], nan_ok=True)
    assert "No prediction for row 3" in err and "fitted: row 4" in err

    Path("b.csv").write_text("rooms,town,floor_area\n2,Oslo,15\n2,Bodø,15\n", "utf-8")
    status, out, err = run("predict", "m.json", "b.csv")
    assert (status, out) == (1, "") and "'Bodø' in row 3" in err


def test_a_level_that_only_a_held_out_row_has(run):
    Path("a.csv").write_text("k,y\n" + "a,1\nb,3\n" * 10 + "".join(f"r{x},9\n" for x in range(8)))
    status, out, err = run("fit", "a.csv", "--target", "y", "--test-size", "0.5", "--json")
    assert status == 0 and "Not tested" in err and json.loads(out)["test"]["mse"] < 1e-20


def test_expressions_and_a_column_that_looks_like_one(run):
    rows = [
        f"{a},{b},{c},{math.exp(1 + 2 * a * b + 3 * c)}"
        for a, b, c in [(1, 2, 0), (2, 2, 1), (0, 1, 1), (1, 1, 3)]
    ]
    Path("a.csv").write_text("\n".join(["a,big b,a-b,y", *rows]))
    _, out, _ = run("fit", "a.csv", "--target", "log(y)", "--features", "a*big_b", "a-b", "--json")
    assert json.loads(out)["coefficients"] == pytest.approx({"a*big_b": 2, "a-b": 3})


def test_a_formula_with_known_errors_saves_predicts_and_draws(run):
    optimize = pytest.importorskip("scipy.optimize")
    t, y, sigma = np.arange(5.0), np.array([8.1, 3.9, 2.1, 0.9, 0.6]), np.arange(5, 0, -1) / 20
    np.savetxt("a.dat", np.column_stack([t, y, sigma, t * t]), header="t y err K")
    params, covariance = optimize.curve_fit(
        lambda t, a, k: a * np.exp(-k * t), t, y, sigma=sigma, absolute_sigma=True
    )
    options = "--target y --sigma err --formula a*exp(-k*t) --json --save m.json --graph g.dot"
    result = json.loads(run("fit", "a.dat", *options.split())[1])
    assert result["coefficients"] == pytest.approx(dict(zip("ak", params)), rel=1e-6)
    misses = (params[0] * np.exp(-params[1] * t) - y) / sigma
    assert result["chi2"] == pytest.approx(misses @ misses) and "exp" in Path("g.dot").read_text(
        "utf-8"
    )

    header, first, *_ = run("predict", "m.json", "a.dat", "--interval", "confidence")[1].split()
    ends = params[0] + np.array([0, -1.959964, 1.959964]) * covariance[0, 0] ** 0.5
    assert header == "prediction,lower,upper" and eval(first) == pytest.approx(ends, rel=1e-5)

    options = "--target y --formula a*exp(-K*t)+c --start K=1 --fix c=0 --bounds a=0:7 --json"
    _, out, err = run("fit", "a.dat", *options.split())
    assert json.loads(out)["coefficients"]["a"] == pytest.approx(7) and "on a bound" in err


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
        ("fit a.csv --target y --features log(x-1)", "in row 2, where x is 1"),
        ("fit a.csv --target y --features lg(x)", "'lg' is not a function"),
        ("fit a.csv --target y --features log(z)", "no column 'z'"),
        ("fit a.csv --target y --formula y=a*x", "right of the ="),
        ("fit a.csv --target y --formula a*t", "names no column"),
        ("fit a.csv --target y --formula a*y", "twice"),
        ("fit a.csv --target y --formula a*x --degree 2", "does not go with"),
        ("fit a.csv --target y --formula a*x --start b=1", "not 'b'"),
        ("fit a.csv --target y --start a=1", "needs --formula"),
        ("fit a.csv --target y --features x --sigma x-2", "sigma is -1 in row 2"),
        ("fit a.csv --target y --features x --missing 1 2 3", "Every row"),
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
    assert status == 0 and "passed" in out and "not yet converged: the cubic's MSE is 17%" in out
    assert Path("minigraph-demo/descent.png").exists()
    assert Path("minigraph-demo/fits.png").exists() and Path("minigraph-demo/graph.dot").exists()


@pytest.mark.parametrize(
    "arguments, status, expected",
    [
        (["demo"], 0, ["passed", "graph.dot", "`plot` extra"]),
        (["fit", *FIRES], 1, ["`stats` extra"]),
    ],
)
def test_without_extras(tmp_path, arguments, status, expected):
    command = [sys.executable, "-c", WITHOUT_EXTRAS, *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == status and "Traceback" not in done.stderr
    assert all(text in done.stdout + done.stderr for text in expected)


@pytest.mark.parametrize(
    "text, expected",
    [
        ("x,z\n,\n1,0\n,\n\n2,0\n , \n", [None, 3, None, 5]),
        ('x;z\n1;"a\n;\nb"\n"";""\n2;c\n', [3, None, 5]),
        ("x\n\n1\n\n2\n\n", [None, 3, None, 5]),
        ("x z\n1 0\n\n2 0\n", [3, 5]),
    ],
)
def test_rows_with_no_values_keep_their_places(run, text, expected):
    Path("a.csv").write_text("x,y\n0,1\n1,3\n2,5\n")
    run("fit", "a.csv", "--target", "y", "--save", "model.json")
    Path("new.csv").write_text(text)
    result = json.loads(
        run("predict", "model.json", "new.csv", "--json", "--interval", "confidence")[1]
    )
    assert result["predictions"] == pytest.approx(expected) == result["lower"]


def test_a_formula_that_has_not_converged_has_a_status_of_its_own(run):
    status, out, err = run("fit", *FIRES, "--formula", "a*b*fire + c", "--json", "--save", "m.json")
    assert status == 3 and not json.loads(out)["converged"] and "do not determine" in err
    assert Path("m.json").exists()


def test_a_name_may_leave_off_its_unit(run):
    Path("a.csv").write_text("Run 4\nt [s],K (mM),Yield %\n0,5,8\n1,3,4\n2,9,2\n3,1,1\n")
    status, out, err = run("fit", "a.csv", "--target", "yield", "--formula", "a/k^t", "--json")
    assert status == 0 and json.loads(out)["coefficients"] == pytest.approx({"a": 8, "k": 2})
    assert "'t [s]'" in err and "'Yield %'" in err

    Path("a.csv").write_text("T (C),T (F),y (m),y\n0,32,7,1\n5,41,2,3\n")
    status, _, err = run("fit", "a.csv", "--target", "y", "--features", "T")
    assert status == 1 and "'T (C)', 'T (F)'" in err
    result = json.loads(run("fit", "a.csv", "--target", "y", "--features", "T (C)", "--json")[1])
    assert result["intercept"] == pytest.approx(1)


def test_predictions_of_an_expression_say_so(run):
    run("fit", datasets.FIRE_THEFT_CSV, "--target", "log(theft)", "--save", "model.json")
    assert "of log(theft)" in run("predict", "model.json", datasets.FIRE_THEFT_CSV)[2]


def test_a_warning_is_printed_once(run):
    _, out, err = run("fit", *FIRES, "--formula", "a*b*fire + c")
    assert (out + err).count("do not determine") == 1 and "l2" not in out


def test_the_output_says_which_names_are_columns(run):
    Path("a.csv").write_text("time,T,b,pi,y\n0,20,1,3,8\n1,25,5,3,4\n2,23,2,4,2\n3,29,4,1,1\n")
    status, _, err = run("fit", "a.csv", "--target", "y", "--formula", "a*exp(-k*t)")
    assert status == 1 and "names no column" in err and "'time'" in err
    out = run("fit", "a.csv", "--target", "y", "--formula", "a*time + b")[1]
    assert "Columns: 'time', 'b'. Parameters: 'a'." in out
    result = json.loads(run("fit", "a.csv", "--target", "y", "--formula", "a*time+b", "--json")[1])
    assert (result["columns"], list(result["coefficients"])) == (["time", "b"], ["a"])
    for options in ("--formula a*time*pi", "--features time*pi", "--weights 1/pi"):
        status, _, err = run("fit", "a.csv", "--target", "y", *options.split())
        assert status == 1 and "pi could be a column" in err


def test_a_line_through_zero_that_fits_badly_has_still_converged(run):
    Path("a.csv").write_text("x,y\n1,5\n2,5.4\n3,6.1\n4,6.4\n")
    for options in ("--formula a*x", "--no-intercept"):
        status, out, _ = run("fit", "a.csv", "--target", "y", "--json", *options.split())
        result = json.loads(out)
        assert status == 0 and result["converged"] and "intercept" not in result
        assert list(result["coefficients"].values()) == pytest.approx([59.7 / 30])


def test_weights_are_remembered_and_sigma_is_asked_for(run):
    sm = pytest.importorskip("statsmodels.api")
    x = np.geomspace(1, 1000, 8)
    y = 2 * x * np.random.default_rng(0).normal(1, 0.03, 8)
    np.savetxt("a.dat", np.column_stack([x, y]), header="x y")
    theirs = sm.WLS(y, sm.add_constant(x), x**-2).fit().get_prediction().conf_int(obs=True)
    assert run("fit", "a.dat", "--target", "y", "--weights", "1/x^2", "--save", "m.json")[0] == 0
    command = ["predict", "m.json", "a.dat", "--interval", "prediction", "--json"]
    result = json.loads(run(*command)[1])
    np.testing.assert_allclose([result["lower"], result["upper"]], theirs.T)

    np.savetxt("b.dat", np.column_stack([x, y, 0.06 * x]), header="x y sd")
    run("fit", "b.dat", "--target", "y", "--sigma", "sd", "--save", "m.json")
    status, _, err = run(*command)
    assert status == 1 and "lacks their column 'sd'" in err and "--sigma" in err
    own = json.loads(run(*command[:2], "b.dat", *command[3:])[1])
    assert json.loads(run(*command, "--sigma", "0.06*x")[1])["upper"] == pytest.approx(own["upper"])
    assert own["upper"][-1] - own["predictions"][-1] > 1.96 * 60


def test_a_column_that_only_gives_weights_is_no_feature(run):
    Path("a.csv").write_text("x,sd,y\n1,1,3\n2,2,5\n3,1,7\n4,3,9\n")
    _, out, err = run("fit", "a.csv", "--target", "y", "--weights", "1/sd^2", "--json")
    assert json.loads(out)["coefficients"] == pytest.approx({"x": 2}) and "'sd' gives" in err


def test_weights_in_the_main_feature_never_drop_it(run):
    command = ("fit", "a.csv", "--target", "Area", "--weights", "1/Conc^2", "--json")
    Path("a.csv").write_text("Sample,Conc,Area\na,1,3\nb,2,5\nc,3,7\nd,4,9\n")
    assert json.loads(run(*command)[1])["coefficients"] == pytest.approx({"Conc": 2})
    Path("a.csv").write_text("Day,Conc,Area\n1,1,3\n1,2,5\n2,3,7\n2,4,9\n")
    status, _, err = run(*command)
    assert status == 1 and "'Conc' gives the weights" in err and "--features" in err
    found = json.loads(run(*command, "--features", "Conc")[1])
    assert found["coefficients"] == pytest.approx({"Conc": 2})


def test_groups_with_numbers_for_levels_from_a_workbook_to_a_csv(run):
    book = pytest.importorskip("openpyxl").Workbook()
    rows = [[x, dose, 1 + slope * x] for dose, slope in [(0.125, 2), (4, 3)] for x in (1, 2, 3)]
    for row in [["x", "Dose", "y"], *rows]:
        book.active.append(row)
    book.save("a.xlsx")
    options = "--target y --formula c+b[dose]*x --start b=2 --json --save m.json"
    expected = {"c": 1, "b[0.125]": 2, "b[4]": 3}
    assert json.loads(run("fit", "a.xlsx", *options.split())[1])["coefficients"] == pytest.approx(
        expected
    )
    Path("b.csv").write_text("x;dose\n10;0,125\n10;4,0\n")
    result = json.loads(run("predict", "m.json", "b.csv", "--json")[1])
    assert result["predictions"] == pytest.approx([21, 31])


def test_dates_of_digits_need_their_format_to_predict_too(run):
    Path("a.csv").write_text("day,y\n240131,1\n240201,3\n240203,7\n")
    dated = ["a.csv", "--date-format", "%y%m%d", "--json"]
    result = json.loads(run("fit", *dated, "--target", "y", "--save", "m.json")[1])
    assert result["coefficients"]["day"] == pytest.approx(2)
    assert json.loads(run("predict", "m.json", *dated)[1])["predictions"] == pytest.approx(
        [1, 3, 7]
    )
    status, _, err = run("predict", "m.json", "a.csv")
    assert status == 1 and "--date-format" in err


def test_rows_dates_and_a_log_axis(run, monkeypatch):
    Path("a.csv").write_text("day,y\n01-Jan-24,0\n11-Jan-24,5\n21-Jan-24,10\nTotal,15\n")
    asked = {}
    monkeypatch.setattr("minigraph.models.plots.report", lambda *_, **given: asked.update(given))
    options = "--target y --rows :4 --date-format %d-%b-%y --json --plot p.png --no-log-x"
    result = json.loads(run("fit", "a.csv", *options.split())[1])
    assert result["coefficients"] == pytest.approx({"day": 0.5}) and asked == {"log_x": False}
