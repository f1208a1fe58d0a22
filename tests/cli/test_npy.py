"""Files that NumPy wrote."""

import numpy as np
import pytest
from conftest import assert_pca_of


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("endian", "<>")
@pytest.mark.parametrize(
    "kind", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"]
)
def test_every_type_and_layout(program, rng, kind, endian, order):
    values = rng.normal(size=(9, 4, 5, 6)).cumsum(0) * 9 + (120 if kind[0] == "u" else 0)
    data = np.asarray(values > 0 if kind == "b1" else values, dtype=endian + kind, order=order)
    np.save(program.folder / "x.npy", data)
    assert program.result("pca", "x.npy")["dims"] == 120
    assert_pca_of(program, data)


def test_every_finite_half(program):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    data = halves[np.isfinite(halves)]
    np.save(program.folder / "x.npy", data)
    program.result("pca", "x.npy")
    scores = program.array("scores")[:, 0]
    np.testing.assert_allclose(scores, data.astype(np.float64), rtol=0, atol=1e-9)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_version(program, rng, version):
    data = rng.normal(size=(5, 70))
    with open(program.folder / "x.npy", "wb") as file:
        np.lib.format.write_array(file, data, version=version)
    program.result("pca", "x.npy")
    assert_pca_of(program, data)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(12, 90_000), (12, 300, 310), (20_000, 7), (9000, 2, 3)])
def test_many_panels(program, rng, shape, order):
    data = np.asarray(rng.normal(size=shape).cumsum(0), dtype=np.float32, order=order)
    np.save(program.folder / "x.npy", data)
    for memory in ("4M", "1G"):
        program.result("pca", "x.npy", "--memory", memory, "--components", 1)
        assert_pca_of(program, data)


@pytest.mark.parametrize("order", "CF")
def test_nan_is_located(program, order):
    data = np.zeros((6, 4, 50), order=order)
    data[3, 2, 7] = np.nan
    np.save(program.folder / "x.npy", data)
    assert "NaN in x.npy: row 3, column 107" in program.refusal("pca", "x.npy")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (np.array([[1, "a"], [2, None]], dtype=object), "object array"),
        (np.ones((3, 3), dtype=complex), "complex"),
        (np.zeros(3, dtype=[("a", "f4")]), "structured"),
        (np.array(["a", "b"]), "text"),
        (np.float64(3), "one number"),
        (np.ones((1, 5)), "two rows"),
        (np.ones((0, 5)), "two rows"),
        (np.ones((5, 0)), "no columns"),
    ],
)
def test_unusable_arrays(program, data, words):
    np.save(program.folder / "x.npy", data)
    assert words in program.refusal("pca", "x.npy")


def test_damaged_files(program):
    path = program.folder / "x.npy"
    np.save(path, np.ones((4, 5)))
    whole = path.read_bytes()
    for contents, words in [
        (whole[:-1], "truncated"),
        (whole[:40], "truncated"),
        (whole[:7], "truncated"),
        (whole + whole, "several arrays"),
        (whole.replace(b"(4, 5)", b"(4,-5)"), "impossible shape"),
        (whole.replace(b"shape", b"shade"), "damaged"),
        (whole[:6] + b"\x02\x00\xff\xff\xff\xff" + whole[12:], "limit"),
    ]:
        path.write_bytes(contents)
        assert words in program.refusal("pca", "x.npy")
    path.write_bytes(bytes(range(256)))
    assert "neither text nor" in program.refusal("pca", "x.npy")
    assert "No such file" in program.refusal("pca", "absent.npy")


@pytest.mark.parametrize(("mode", "bound"), [("double", 1e-6), ("mixed", 1e-4), ("fast", 3e-3)])
def test_real_training_run(program, real_data, mode, bound):
    program.result("pca", real_data("mnist_sgd_trajectory.npy"), "--precision", mode)
    expected = np.load(real_data("mnist_sgd_eigenvalues.npy"))
    np.testing.assert_allclose(program.array("eigenvalues"), expected, rtol=bound)
