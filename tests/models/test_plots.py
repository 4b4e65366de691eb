import numpy as np
import pytest
from numpy.testing import assert_allclose

from minigraph.models import CurveFit, LinearRegression, PolynomialRegression, plots

to_rgb = pytest.importorskip("matplotlib.colors").to_rgb

X = np.linspace(0, 3, 20)


def test_the_curve_and_the_residuals_are_the_fits():
    y = X**2 + np.sin(5 * X)
    truth = np.poly1d(np.polyfit(X, y, 2))
    fit, residuals = plots.report(PolynomialRegression(2).fit(X, y), X, y).axes
    grid, curve = fit.lines[1].get_data()
    assert_allclose(curve, truth(grid), atol=1e-10)
    assert_allclose(residuals.lines[0].get_ydata(), y - truth(X), atol=1e-10)


def test_names_stay_text(tmp_path):
    name = r"cost in $ \nonsense_{ $"
    model = LinearRegression().fit({name: X}, X)
    for figure in (
        plots.features({name: X}, X),
        plots.fit({name: model}, X, X, tmp_path / "a.svg"),
    ):
        assert figure._repr_png_().startswith(b"\x89PNG")
        assert figure.axes[0].get_xlabel() == name


def test_the_animation_moves_in_every_frame(tmp_path):
    from PIL import Image

    model = LinearRegression(solver="gd", learning_rate=0.01).fit(X, 1 + 2 * X)
    plots.animate(model, X, 1 + 2 * X, tmp_path / "fit.gif", frames=6)
    with Image.open(tmp_path / "fit.gif") as gif:
        heights = []
        for frame in range(gif.n_frames):
            gif.seek(frame)
            red, _, blue = np.asarray(gif.convert("RGB"), int).transpose(2, 0, 1)
            heights.append(np.nonzero(red - blue > 150)[0].mean())
    assert len(heights) == 6 and (np.diff(heights) < -10).all()


def test_what_cannot_be_drawn_is_explained(tmp_path):
    model = LinearRegression().fit(X, X)
    with pytest.raises(ValueError, match="iterative solver"):
        plots.loss(model)
    with pytest.raises(ValueError, match="'png'"):
        plots.fit(model, X, X, tmp_path / "fit.docx")
    assert not list(tmp_path.iterdir())


def test_a_narrow_peak_is_drawn_to_its_top():
    pytest.importorskip("scipy")
    x = np.append(np.linspace(0, 1000, 50), np.linspace(500.5, 502, 12))
    y = 1 + 10 * np.exp(-(((x - 501.2) / 0.3) ** 2))
    model = CurveFit("b + a * exp(-((x - c) / w)^2)", [1, 9, 501, 0.5]).fit(x, y)
    assert plots.fit(model, x, y).axes[0].lines[1].get_ydata().max() == pytest.approx(11, rel=1e-2)


@pytest.mark.parametrize(
    "x, log_x, scale",
    [
        (np.geomspace(1e-3, 10, 9), None, "log"),
        (np.append(0, np.geomspace(1e-3, 10, 9)), None, "symlog"),
        (np.geomspace(1e-3, 10, 9), False, "linear"),
        (np.arange(1000), None, "linear"),
    ],
)
def test_doses_get_a_log_axis(x, log_x, scale):
    figure = plots.report(PolynomialRegression(2).fit(x, x**0.5), x, x**0.5, log_x=log_x)
    assert [axes.get_xscale() for axes in figure.axes] == [scale, scale]


def test_the_bands_are_the_intervals():
    pytest.importorskip("scipy")
    table = {"size": 1 + X, "y": X + np.sin(5 * X)}
    model = LinearRegression(features=["log(size)"]).fit(table, "y")
    (axes,) = plots.fit(model, table, "y").axes
    for band, kind in zip(axes.collections, ["confidence", "prediction"], strict=True):
        corners = band.get_paths()[0].vertices
        ends = np.unique(corners[corners[:, 0] == 4, 1])
        assert_allclose(ends, model.predict_interval({"size": [4]}, kind=kind)[0])


def test_dates_and_categories():
    table = {"day": np.datetime64("2024-01-01") + np.arange(20), "side": ["l", "r"] * 10, "y": X}
    by_day, by_side = plots.features(table, "y").axes
    assert [label.get_text() for label in by_side.get_xticklabels()] == ["l", "r"]
    (curve,) = plots.fit(LinearRegression(features=["day"]).fit(table, "y"), table, "y").axes
    assert curve.lines[1].get_xdata()[0] == by_day.lines[0].get_xdata()[0] == table["day"][0]


@pytest.mark.parametrize("model", [LinearRegression(), CurveFit("a * x + b")], ids=repr)
def test_a_straight_line_gets_a_log_axis_only_on_request(model):
    pytest.importorskip("scipy")
    x = np.geomspace(1, 1000, 9)
    model.fit(x, y := 2 * x + np.sin(x))
    scales = [plots.fit(model, x, y, log_x=log_x).axes[0].get_xscale() for log_x in (None, True)]
    assert scales == ["linear", "log"]


def test_known_errors_are_bars_and_divide_the_residuals():
    pytest.importorskip("scipy")
    table = {"x": 1 + X, "y": 3 + 2 * X + 0.1 * (1 + X) * np.sin(5 * X)}
    model = LinearRegression(features=["x"]).fit(table, "y", sigma="0.1*x")
    fit, residuals = plots.report(model, table, "y").axes
    bars, _, prediction = fit.collections
    assert_allclose(np.ptp(np.array(bars.get_segments())[:, :, 1], axis=1), 0.2 * table["x"])
    corners = prediction.get_paths()[0].vertices
    assert_allclose(np.unique(corners[corners[:, 0] == 4, 1]), model.predict_interval({"x": 4})[0])
    line = np.polyfit(table["x"], table["y"], 1, w=1 / table["x"])
    expected = (table["y"] - np.polyval(line, table["x"])) / (0.1 * table["x"])
    assert_allclose(residuals.lines[0].get_ydata(), expected)


@pytest.mark.parametrize(
    "model", [LinearRegression(features=["x", "x*side"]), CurveFit("1 + b[side] * x")], ids=repr
)
def test_each_group_has_a_curve(model):
    pytest.importorskip("scipy")
    table = {"x": X, "side": ["l", "$r$"] * 10, "y": 1 + X * np.tile([2, 5], 10)}
    (axes,) = plots.fit(model.fit(table, "y"), table, "y").axes
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["side[$r$]", "side[l]"]
    for points, curve, slope in zip(axes.lines[:2], axes.lines[2:], [5, 2], strict=True):
        for line in (points, curve):
            assert_allclose(line.get_ydata(), 1 + slope * line.get_xdata())
        assert to_rgb(points.get_color()) == to_rgb(curve.get_color())


def test_an_exact_weighted_fit_has_plain_residuals():
    model = LinearRegression().fit({"x": X}, 0 * X, "1 + x")
    assert plots.residuals(model, {"x": X}, 0 * X).axes[0].get_ylabel() == "residual"
