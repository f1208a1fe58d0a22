"""Labels that are given in memory are treated as those in files are."""

import numpy as np
import pytest

import gramscope as gs

HALVES = np.arange(30) % 2


@pytest.mark.filterwarnings("ignore:no eigenvalue stands apart")
def test_a_column_that_equals_the_labels_is_left_out(tmp_path, rng):
    noise = rng.normal(size=(30, 4))
    np.savetxt(tmp_path / "x.csv", np.column_stack([noise, 9 * HALVES]), delimiter=",")
    clean = gs.cluster(noise, 2, activation="linear", labels=HALVES)
    result = gs.cluster(tmp_path / "x.csv", 2, activation="linear", labels=HALVES)
    np.testing.assert_array_equal(result.labels, clean.labels)
    assert gs.cluster(tmp_path / "x.csv", 2, labels=HALVES, keep_columns=[5]).accuracy == 1


def test_two_forms_of_an_accent_are_one_label(rng):
    data = rng.normal(size=(30, 4)) + 9 * HALVES[:, None]
    labels = ["caf\u00e9", "tea"] * 14 + ["cafe\u0301", "tea"]
    result = gs.cluster(data, 2, labels=labels, classes=["cafe\u0301", "tea"])
    assert (len(result.labels), result.accuracy) == (30, 1)
