"""What `save` spares."""

import os

import numpy as np
import pytest

import gramscope

pytestmark = pytest.mark.filterwarnings("ignore")


def test_force_replaces_only_results(tmp_path, rng):
    result = gramscope.cluster(rng.standard_normal((30, 4)), 2)
    np.save(tmp_path / "labels.npy", [100, 101])
    with pytest.raises(OSError, match="labels.npy, which gramscope did not write"):
        result.save(tmp_path, force=True)
    assert os.listdir(tmp_path) == ["labels.npy"]
    assert list(np.load(tmp_path / "labels.npy")) == [100, 101]
    result.save(tmp_path / "out")
    with pytest.raises(OSError, match="force=True"):
        result.save(tmp_path / "out")
    result.save(tmp_path / "out", force=True)


@pytest.mark.parametrize("form", ["folder", "links", "matrix"])
def test_force_spares_what_the_result_was_read_from(program, rng, monkeypatch, form):
    np.save(program.folder / "x.npy", rng.standard_normal((12, 50)).cumsum(0))
    program.result("pca", "x.npy", "--save-directions")
    (program.folder / "links").mkdir()
    for k in range(1, 11):
        (program.folder / f"links/{k}.safetensors").symlink_to(f"../out/component_{k}.safetensors")
    out = program.folder / "out"
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    monkeypatch.chdir(program.folder)
    data = {"folder": "out", "links": "links", "matrix": "out/scores.npy"}[form]
    results = (
        gramscope.pca(data),
        gramscope.kernel(data) if form == "matrix" else gramscope.compare([data, data]),
    )
    monkeypatch.chdir("/")
    for result in results:
        with pytest.raises(OSError, match="would replace the input"):
            result.save(out, force=True)
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before
