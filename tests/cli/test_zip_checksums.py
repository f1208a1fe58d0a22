"""Damage in a stored member of a .npz or PyTorch file is found, however the member is read."""

import zipfile

import numpy as np
import pytest
from conftest import assert_pca_of


def flip_bit(path, member, fraction):
    """Changes one float32 value by a rounding, so that only the checksum can tell."""
    with zipfile.ZipFile(path) as archive:
        data = archive.read(next(name for name in archive.namelist() if name.endswith(member)))
    contents = bytearray(path.read_bytes())
    contents[contents.index(data) + 4 * int(fraction * (len(data) // 4 - 1))] ^= 1
    path.write_bytes(contents)


@pytest.mark.parametrize(
    ("shape", "order", "options"),
    [
        ((10, 200_000), "C", ("--threads", 3)),
        ((150, 9000), "C", ("--threads", 3, "--memory", "4M")),
        ((10, 50_000), "F", ("--threads", 2)),
        ((3000, 12), "C", ()),
        ((3000, 12), "F", ()),
    ],
)
def test_a_matrix_in_any_panels(program, rng, shape, order, options):
    data = np.asarray(rng.normal(size=shape), np.float32, order)
    path, words = program.folder / "x.npz", ("pca", "x.npz:x", "--no-verdict", *options)
    np.savez(path, other=np.arange(500, dtype=np.float32), x=data)
    flip_bit(path, "other.npy", 0.9)
    program.result(*words)
    assert_pca_of(program, data)
    for fraction in (0.01, 0.6, 1):
        np.savez(path, x=data)
        flip_bit(path, "x.npy", fraction)
        assert "x.npz is damaged: the checksum" in program.refusal(*words)


def test_labels_and_clustered_rows(program, rng):
    for member in ("x.npy", "y.npy"):
        np.savez(program.folder / "a.npz", x=rng.normal(size=(99, 4)), y=np.arange(99) % 2)
        flip_bit(program.folder / "a.npz", member, 0.9)
        words = ("cluster", "a.npz:x", "--labels", "a.npz:y", "--clusters", 2)
        assert "checksum" in program.refusal(*words)


@pytest.mark.parametrize("form", ["npz", "torch", "transposed", "no checksums"])
def test_checkpoints(program, rng, form):
    walk = (1 + 0.01 * rng.normal(size=(6, 300, 200)).cumsum(0)).astype(np.float32)
    (program.folder / "run").mkdir()
    suffix = "npz" if form == "npz" else "pt"
    paths = [program.folder / f"run/step_{step}.{suffix}" for step in range(6)]
    for path, weights in zip(paths, walk, strict=True):
        if form == "npz":
            np.savez(path, w=weights)
            continue
        torch = pytest.importorskip("torch")
        torch.serialization.set_crc32_options(form != "no checksums")
        tensor = torch.tensor(weights)
        torch.save({"w": tensor.T if form == "transposed" else tensor}, path)
        torch.serialization.set_crc32_options(True)
    words = ("pca", "run", "--no-verdict", "--threads", 2)
    program.result(*words)
    assert_pca_of(program, walk)
    if form != "no checksums":
        flip_bit(paths[3], "w.npy" if form == "npz" else "data/0", 0.7)
        assert f"step_3.{suffix} is damaged" in program.refusal(*words)
