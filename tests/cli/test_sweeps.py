"""Ensembles and lists of values."""

import numpy as np
import pandas as pd
import pytest

WALK = ("simulate", "--steps", 20, "--dims", 400)


def test_tables_hold_the_members_and_their_statistics(program):
    result = program.result(*WALK, "--alpha", "1e-4,1e-2", "--drift", "0,1", "--repeats", 30)
    members = pd.read_csv(program.folder / "out/members.csv")
    summary = pd.read_csv(program.folder / "out/summary.csv")
    assert len(members) == 4 * 30 * 10
    assert (program.folder / "out/report.html").read_text().count("<svg") == 2
    for number, setting in enumerate(result["settings"]):
        values = program.array(f"eigenvalues_{number}")
        rows = summary[summary.setting == number]
        expected = [
            values.mean(0),
            values.std(0, ddof=1),
            *np.quantile(values, [0.025, 0.5, 0.975], 0),
        ]
        np.testing.assert_allclose(rows[["mean", "deviation", "low", "median", "high"]].T, expected)
        assert set(rows.alpha) == {setting["options"]["alpha"]}
        assert setting["mean"][0] == pytest.approx(setting["predicted"][0], rel=0.05)

    member = members.query("alpha == 0.01 and drift == 1 and repeat == 17")
    single = program.result(*WALK, "--alpha", 0.01, "--drift", 1, "--first-repeat", 17)
    np.testing.assert_allclose(member.eigenvalue, single["leading_eigenvalues"], rtol=1e-5)
    np.testing.assert_allclose(
        member.explained_variance_ratio, single["explained_variance_ratio"], rtol=1e-5
    )


@pytest.mark.parametrize(
    ("text", "dims"),
    [
        ("30,000", [30_000]),
        ("1,500", [1500]),
        ("1000,3000", [1000, 3000]),
        ("1e3,2e3", [1000, 2000]),
        ("100,200,", [100, 200]),
        ("10,20", [10, 20]),
    ],
)
def test_commas_group_digits_or_make_a_list(program, text, dims):
    result = program.result("simulate", "--steps", 5, "--dims", text, "--repeats", 1)
    assert [setting["options"]["dims"] for setting in result["settings"]] == dims


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--steps", "100,200"), "one number or a list"),
        (("--steps", 9, "--alpha", "0,01"), "decimal mark"),
        (("--steps", 9, "--alpha", "0.1,,0.2"), "a number"),
        (("--steps", 9, "--alpha", "0.1,7"), "alpha 7 diverges"),
        (("--steps", 9, "--repeats", 0), "repeats must be"),
        (("--steps", 9, "--repeats", 2, "--save-trajectory"), "single walk"),
    ],
)
def test_bad_sweeps_are_refused(program, words, message):
    assert message in program.refusal("simulate", "--dims", 50, *words)
