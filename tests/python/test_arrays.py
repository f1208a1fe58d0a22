"""Arrays of each library, layout and type."""

import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from conftest import EMULATOR, needs_emulator

import gramscope

# Small whole numbers, which every type holds exactly.
VALUES = np.random.default_rng(0).integers(0, 100, (12, 60))


def assert_read_as(data, values=VALUES):
    values = np.asarray(values, np.float64).reshape(len(values), -1)
    result = gramscope.kernel(data, "linear", against=np.eye(values.shape[1]), precision="double")
    np.testing.assert_allclose(result.matrix, values, atol=1e-9)
    expected = np.linalg.svd(values - values.mean(0), compute_uv=False)[0] ** 2
    assert gramscope.pca(data, 1, verdict=False).eigenvalues[0] == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(
    "dtype", ["f8", "f4", "f2", ">f4", ">f8", "i1", "u2", "i4", "i8", "g", "O"]
)
def test_numpy_types(dtype):
    assert_read_as(VALUES.astype(dtype))


@pytest.mark.filterwarnings("ignore:only the first")
def test_numpy_layouts():
    wide = VALUES.astype(np.float64)
    frozen = wide.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"." + wide.tobytes(), offset=1).reshape(wide.shape)
    views = [wide[::2, 3:], wide[::-1], wide[:, ::-2], wide.T, wide[:, :1], wide.reshape(12, 6, 10)]
    views += [wide.reshape(12, 6, 10).swapaxes(1, 2), np.broadcast_to(wide[:, :1], (12, 2))]
    for view in [frozen, unaligned, *views, VALUES > 50, VALUES.tolist()]:
        assert_read_as(view, view)


def test_large_whole_numbers_keep_their_digits():
    assert gramscope.pca(VALUES + 2**30, verdict=False).total_variance == pytest.approx(
        VALUES.var(axis=0).sum() * 12
    )


def test_rows_with_a_stride_are_not_copied(rng):
    data = rng.standard_normal((40, 100_000), dtype=np.float32)[::2, 5:]
    data.flags.writeable = False
    tracemalloc.start()
    gramscope.pca(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.nbytes / 10


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (VALUES + 1j, "real numbers"),
        (VALUES.astype(str), "real numbers"),
        (np.ma.masked_greater(VALUES, 50), "masked"),
        (VALUES[0], "rows and columns"),
        (np.zeros((0, 3)), "two rows"),
        (None, "rows and columns"),
    ],
)
def test_what_is_no_matrix_is_refused(data, words):
    with pytest.raises(ValueError, match=words):
        gramscope.pca(data)


def test_torch():
    torch = pytest.importorskip("torch")
    for dtype in (torch.float64, torch.float32, torch.bfloat16, torch.float16, torch.int64):
        tensor = torch.tensor(VALUES).to(dtype)
        assert_read_as(tensor)
        assert_read_as(tensor.T, VALUES.T)
        assert_read_as(tensor[1::2, 7:], VALUES[1::2, 7:])
    assert_read_as(2 * torch.tensor(VALUES / 2, requires_grad=True))
    with pytest.raises(ValueError, match="real numbers"):
        gramscope.pca(torch.tensor(VALUES + 1j))


def test_jax():
    jnp = pytest.importorskip("jax.numpy")
    for dtype in (jnp.float32, jnp.bfloat16, jnp.float16, jnp.int32):
        assert_read_as(jnp.asarray(VALUES, dtype))
    assert_read_as(np.asarray(jnp.asarray(VALUES, jnp.bfloat16)).T, VALUES.T)


@needs_emulator
def test_a_device_array_is_read_after_the_work_that_fills_it(tmp_path):
    script = Path(__file__).with_name("emulated_array.py")
    words = [sys.executable, script, EMULATOR]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout == "checked\n"
