"""Public measurements as they were saved, against SciPy and statsmodels on the same rows."""

import json
import shlex

import numpy as np
import pytest

from minigraph.models.cli import main

pd, optimize = pytest.importorskip("pandas"), pytest.importorskip("scipy.optimize")


@pytest.fixture
def fit(reference_data, monkeypatch, capsys):
    monkeypatch.chdir(reference_data / "instruments")

    def run(command):
        assert main(["fit", *shlex.split(command), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_a_wave_and_not_its_alias(fit):
    result = fit("sinedata.dat --target col2 --formula c+A*sin(2*pi*col1/P+phi)")
    assert result["coefficients"]["P"] == pytest.approx(12.54, abs=0.005)


def test_a_dose_response_names_its_twin(fit):
    formula = "Bottom+(Top-Bottom)/(1+10^((logIC50-log10(conc))*Hill))"
    command = f"ryegrass.csv --target rootl --formula {formula}"
    assert "Bottom = 0.48141, Top = 7.793" in fit(command)["warnings"][0]
    chosen = fit(command + " --start Top=8")
    assert (
        chosen["coefficients"]["Top"] == pytest.approx(7.793, abs=1e-3) and not chosen["warnings"]
    )


@pytest.mark.parametrize("start", ["", "--start c1=105 c2=155"])
def test_two_peaks_in_area_form(fit, start):
    peaks = (f"A{k}/(w{k}*sqrt(2*pi))*exp(-(x-c{k})^2/(2*w{k}^2))" for k in (1, 2))
    formula = "+".join(["a*exp(-k*x)", *peaks])
    found = fit(f"NIST_Gauss2.dat --names y x --target y --formula {formula} {start}")
    centres = [found["coefficients"][name] for name in ("c1", "c2")]
    assert centres == pytest.approx([107.03095519, 153.27010194])


def test_a_slope_for_each_group(fit):
    ols = pytest.importorskip("statsmodels.formula.api").ols
    theirs = ols("Sales ~ ShelveLoc * Price + Price * US", pd.read_csv("Carseats.csv")).fit()
    ours = fit("Carseats.csv --target Sales --features Price US Price*US ShelveLoc ShelveLoc*Price")
    for name, value in ours["coefficients"].items():
        name_there = name.replace("*", ":").replace("[", "[T.")
        right = theirs.params[name_there], theirs.bse[name_there]
        assert (value, ours["coefficient_stderrs"][name]) == pytest.approx(right)
    assert len(ours["coefficients"]) == len(theirs.params) - 1


def test_an_ic50_for_each_herbicide(fit):
    table = pd.read_csv("S.alba.csv")

    def response(dose, low, top, bentazone, glyphosate, n):
        ic50 = np.where(table["Herbicide"] == "Bentazone", bentazone, glyphosate)
        return low + (top - low) / (1 + (dose / ic50) ** n)

    start = [1, 4, 30, 60, 3]
    params, covariance = optimize.curve_fit(response, table["Dose"], table["DryMatter"], start)
    ours = fit("S.alba.csv --target DryMatter --formula low+(top-low)/(1+(Dose/IC50[Herbicide])^n)")
    assert list(ours["coefficients"])[2:4] == ["IC50[Bentazone]", "IC50[Glyphosate]"]
    assert list(ours["coefficients"].values()) == pytest.approx(params, rel=1e-4)
    stderrs = list(ours["coefficient_stderrs"].values())
    assert stderrs == pytest.approx(covariance.diagonal() ** 0.5, rel=1e-3)


@pytest.mark.parametrize(
    "command, first, count, x, y",
    [
        ("OO_comma.txt --names nm counts --target counts", 18, 2048, 0, 1),
        ("exampleDataGamry.DTA --target Zimag --features Zreal", 449, 72, 4, 5),
        ("exampleDataGamry.DTA --target Zimag --features Zreal --rows 447:", 449, 72, 4, 5),
        ("exampleDataGamry.DTA --target Vf --features T --rows :409", 23, 387, 2, 3),
    ],
)
def test_a_table_inside_an_instruments_file(fit, command, first, count, x, y):
    with open(command.split()[0], encoding="latin-1") as file:
        lines = file.read().replace(",", ".").splitlines()[first - 1 :][:count]
    slope, intercept = np.polyfit(*np.loadtxt(lines, delimiter="\t", usecols=(x, y)).T, 1)
    ours = fit(command)
    found = [ours["rows"], ours["intercept"], *ours["coefficients"].values()]
    assert found == pytest.approx([count, intercept, slope])
