"""The kernel, cluster and mixture commands."""

import json

import numpy as np
import pytest


def relu_kernel(x, y):
    lengths = np.outer(np.linalg.norm(x, axis=1), np.linalg.norm(y, axis=1))
    cosine = np.clip(x @ y.T / lengths, -1, 1)
    return lengths * (cosine * np.arccos(-cosine) + np.sqrt(1 - cosine**2)) / (2 * np.pi)


def test_kernel_shapes_and_options(program, rng):
    x, y = rng.normal(size=(12, 7)) + 1, rng.normal(size=(6, 7))
    np.save(program.folder / "x.npy", x)
    np.save(program.folder / "y.npy", y)
    result = program.result("kernel", "--activation", "relu", "x.npy")
    assert program.array("kernel").dtype == np.float32
    np.testing.assert_allclose(program.array("kernel"), relu_kernel(x, x), atol=1e-4)
    assert result["activations"][0]["orientation"] == "balanced"

    double = ("kernel", "x.npy", "--activation", "relu", "--precision", "double")
    program.result(*double, "--against", "y.npy", "--normalize")
    scale = np.sqrt(x.var(0).sum())
    expected = relu_kernel((x - x.mean(0)) / scale, (y - x.mean(0)) / scale)
    np.testing.assert_allclose(program.array("kernel"), expected, atol=1e-9)

    program.result(*double, "--activation", "linear", "--batch", 3)
    assert program.array("kernel").shape == (2, 3, 4, 4)
    np.testing.assert_allclose(program.array("kernel")[1, 2], x[8:] @ x[8:].T, atol=1e-9)

    program.result(*double, "--features", 40_000)
    np.testing.assert_allclose(program.array("kernel"), relu_kernel(x, x), rtol=0.1, atol=0.05)
    assert "equal sets" in program.refusal(*double, "--batch", 5)
    assert "needs" in program.refusal(*double, "--memory", "1K")


def test_mixture_feeds_cluster(program):
    np.save(program.folder / "variances.npy", np.full(200, 3.0))
    classes = (
        "--class",
        "rows=50,mean=2@1,toeplitz=0.2",
        "--class",
        "rows=70,variances=variances.npy",
    )
    assert program.run("mixture", "--dims", 200, *classes, "--out", "m").returncode == 0
    words = ("cluster", "m/data.npy", "--labels", "m/labels.npy", "--clusters", 2)
    result = program.result(*words)
    assert (result["activation"], result["accuracy"]) == ("abs", 1)
    assert "covariances separate" in result["reason"]
    np.testing.assert_array_equal(program.array("labels"), [0] * 50 + [1] * 70)
    assert "would replace the input" in program.run(*words, "--out", "m", "--force").stderr
    assert "axes count" in program.refusal("mixture", "--dims", 3, "--class", "rows=1,mean=1@3")


@pytest.mark.parametrize(
    ("data", "labels", "classes", "best", "separations"),
    [
        ("t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz", "6,8", "sign", (184.8, 84.4)),
        ("eeg_b_e.npy", "eeg_b_e_labels.npy", "0,1", "gauss", (1.21, 183.3)),
    ],
)
def test_real_data(program, real_data, data, labels, classes, best, separations):
    words = ("cluster", real_data(data), "--labels", real_data(labels), "--classes", classes)
    chosen = program.result(*words, "--clusters", 2)
    fixed = program.result(*words, "--clusters", 2, "--activation", best)
    assert chosen["accuracy"] > fixed["accuracy"] - 0.03 > 0.9
    found = [chosen["statistics"][f"{name}_separation"] for name in ("mean", "covariance")]
    assert found == pytest.approx(separations, rel=2e-3)


def test_a_large_kernel_of_few_columns_is_not_stored(program, rng):
    for columns, most in ((8, 2**27), (300, 2**33)):
        np.save(program.folder / "data.npy", rng.standard_normal((8000, columns)))
        words = ["cluster", "data.npy", "--clusters", 2, "--device", "cpu", "--dry-run", "--json"]
        plan = json.loads(program.run(*words).stdout)
        assert plan["memory"] < most
        assert plan["work"].endswith("stored") == (columns == 300)
