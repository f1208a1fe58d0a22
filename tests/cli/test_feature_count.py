"""The advised number of random features, against draws of that many."""

import numpy as np
import pytest

ACTIVATIONS = {
    "cos": np.cos,
    "rbf": lambda t: np.sin(t) + np.cos(t),
    "relu": lambda t: np.maximum(t, 0),
    "sign": np.sign,
    "tanh": np.tanh,
    "quadratic:1,0,0": np.square,
}


def advice(program, data, activation):
    np.save(program.folder / "x.npy", data)
    words = ("--activation", activation, "--features", 8, "--precision", "double")
    return program.result("kernel", "x.npy", *words)["activations"][0]["features_within_10_percent"]


@pytest.mark.parametrize(
    ("activation", "dims"),
    [("cos", 3), ("rbf", 2), ("relu", 3), ("relu", 100), ("sign", 3), ("tanh", 6), ("cos", 30)]
    + [("quadratic:1,0,0", 3)],
)
def test_the_advised_count_gives_ten_percent(program, rng, activation, dims):
    data = rng.normal(size=(40, dims)) / dims**0.5
    count = advice(program, data, activation)
    exact = program.array("exact_eigenvalues")[:10]
    exact = exact[exact > 1e-9 * exact[0]]
    errors = []
    for _ in range(100):
        features = ACTIVATIONS[activation](data @ rng.normal(size=(dims, count)))
        features -= features.mean(0)
        values = np.linalg.eigvalsh(features @ features.T / count)[::-1]
        errors.append(values[: len(exact)] / exact - 1)
    # The root mean square of 100 draws is itself uncertain by a tenth.
    assert 0.03 < np.sqrt(np.mean(np.square(errors), 0)).max() < 0.115


def test_advice_is_withheld_for_eigenvalues_that_vanish(program, rng):
    assert advice(program, 0.3 * rng.normal(size=(40, 1)), "cos") == 0
    done = program.run("kernel", "x.npy", "--activation", "cos", "--features", 8, "--out", "text")
    assert "No number of features is advised" in done.stdout
