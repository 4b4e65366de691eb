"""Public files as their owners saved them, against statsmodels on the same rows."""

import json
import shlex

import numpy as np
import pytest

from minigraph.models import load
from minigraph.models.cli import main

pd = pytest.importorskip("pandas")
smf = pytest.importorskip("statsmodels.formula.api")

SPACES = {"sep": r"\s+", "comment": "#"}
CASES = {
    "Advertising.csv --target Sales": ("Sales ~ TV + Radio + Newspaper", {}),
    "Advertising.csv --target Sales --features TV Radio TV*Radio": ("Sales ~ TV * Radio", {}),
    "Auto.csv --target mpg": (
        "mpg ~ cylinders + displacement + horsepower + weight + acceleration + year + origin",
        {"na_values": "?"},
    ),
    "penguins.csv --target body_mass_g --features species sex": ("body_mass_g ~ species + sex", {}),
    "insurance.csv --target log(charges)": (
        "np.log(charges) ~ age + sex + bmi + children + smoker + region",
        {},
    ),
    "Puromycin.csv --target Velocity": ("Velocity ~ Conc", {}),
    "seaice.csv --target Extent": (
        "Extent ~ I((Date - pd.Timestamp(0)).dt.days)",
        {"parse_dates": ["Date"]},
    ),
    "test_peak.dat --target y": ("y ~ t", SPACES | {"names": ["t", "y"]}),
    "housing.data --names a,b,c,d,e,f,g,h,i,j,k,l,m,n --target n --features f m": (
        "n ~ f + m",
        SPACES | {"names": list("abcdefghijklmn")},
    ),
    "co2_mm_mlo.txt --names a b c d e f g h --target d --features c g --missing -9.99": (
        "d ~ c + g",
        SPACES | {"names": list("abcdefgh"), "na_values": [-9.99]},
    ),
    "small/rtable.txt --target mpg": ("mpg ~ wt + hp", SPACES),
    "small/units.csv --target temp": ("temp ~ time", {"skiprows": [1]}),
    "small/spaced_names.txt --target Volts --features Temp": (
        "Volts ~ Temp",
        {"sep": r"\s{2,}", "engine": "python"},
    ),
}


@pytest.fixture(autouse=True)
def among_the_tables(reference_data, monkeypatch):
    monkeypatch.chdir(reference_data / "tables")


@pytest.mark.parametrize("command", CASES)
def test_a_natural_command_gives_statsmodels_numbers(command, capsys):
    formula, reading = CASES[command]
    theirs = smf.ols(formula, pd.read_csv(command.split()[0], **reading)).fit()
    assert main(["fit", *shlex.split(command), "--json"]) == 0
    ours = json.loads(capsys.readouterr().out)
    for first, rest, right in [
        ("intercept", "coefficients", theirs.params),
        ("intercept_p_value", "coefficient_p_values", theirs.pvalues),
    ]:
        assert sorted([ours[first], *ours[rest].values()]) == pytest.approx(sorted(right))
    assert (ours["rows"], ours["aic"]) == pytest.approx((theirs.nobs, theirs.aic))


@pytest.mark.parametrize(
    "command, message",
    [
        ("small/gap.txt --target y", "row 3 has 3 cell"),
        ("co2_mm_mlo.txt --target average --features date", "--names"),
        ("small/mean_sd.csv --target signal", "row 8 says 'Mean'"),
        ("small/subtotals.csv --target sales", "row 4 says 'Subtotal'"),
    ],
)
def test_what_is_ambiguous_is_refused(command, message, capsys):
    assert main(["fit", *command.split()]) == 1 and message in capsys.readouterr().err


def test_concrete_does_not_swing_between_its_ages(tmp_path):
    main(
        [
            "fit",
            "concrete.csv",
            "--target",
            "strength",
            "--degree",
            "auto",
            "--save",
            str(tmp_path / "m"),
        ]
    )
    mix = pd.read_csv("concrete.csv").iloc[[2] * 338].assign(age=np.arange(28, 366))
    strengths = load(tmp_path / "m").predict(mix)
    assert strengths.min() > 30 and strengths.max() < 60
