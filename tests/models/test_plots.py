import numpy as np
import pytest
from numpy.testing import assert_allclose

from minigraph.models import LinearRegression, PolynomialRegression, plots

pytest.importorskip("matplotlib")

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
