"""What two processes leave that train under FSDP."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import gramscope
from gramscope import _sharded

pytestmark = pytest.mark.filterwarnings("ignore:no model is fitted")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sharded")
    script = Path(__file__).with_name("sharded_training.py")
    options = {"cwd": folder, "env": os.environ | {"GLOO_SOCKET_IFNAME": "lo"}}
    ranks = [subprocess.Popen([sys.executable, script, rank], **options) for rank in "01"]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return folder


def test_what_sharded_training_leaves_reads_as_the_unsharded(folder):
    sharded, plain = (gramscope.pca(folder / name) for name in ("sharded.gsr", "plain0.gsr"))
    np.testing.assert_allclose(sharded.scores, plain.scores, atol=1e-7)

    whole = gramscope.pca(folder / "whole")
    files = sorted(folder.glob("dcp/*/*.distcp"))
    for result in (gramscope.pca(folder / "dcp"), gramscope.pca(files, memory=40_000)):
        np.testing.assert_allclose(result.scores, whole.scores, atol=1e-9)
        assert list(result.steps) == list(range(1, 9))
        assert any("optimiser" in note for note in result.notes)
        for name, tensor in whole.mean(framework="numpy").items():
            np.testing.assert_allclose(result.mean(framework="numpy")[name], tensor, atol=1e-7)

    files[-1].write_bytes(files[-1].read_bytes()[:100])
    with pytest.raises(ValueError, match="__1_0.distcp is truncated"):
        gramscope.pca(folder / "dcp")
    files[-1].unlink()
    with pytest.warns(UserWarning, match="step-8 lacks __1_0.distcp"):
        assert len(gramscope.pca(folder / "dcp", skip_damaged=True, verdict=False).scores) == 7


@pytest.mark.parametrize("form", ["model", "generator", "modules"])
def test_gathered_parameters_are_recorded_by_their_shards(folder, form):
    assert (folder / f"{form}.gsr").read_bytes() == (folder / "shards.gsr").read_bytes()


@pytest.mark.parametrize(
    ("config", "mesh", "expected"),
    [
        ("cuda:nccl", "cuda", "cuda"),
        ("cuda:nccl", "cpu", "cuda"),
        ("cpu:gloo,cuda:nccl", "cuda", "cuda"),
        ("cpu:gloo,cuda:nccl", "cpu", "cpu"),
    ],
)
def test_sums_go_through_a_device_that_the_group_serves(monkeypatch, config, mesh, expected):
    group = SimpleNamespace(get_backend=lambda: "undefined", get_backend_config=lambda: config)
    monkeypatch.setitem(sys.modules, "torch.distributed", group)
    monkeypatch.setattr(_sharded, "is_dtensor", lambda tensor: True)
    tensor = SimpleNamespace(device_mesh=SimpleNamespace(device_type=mesh))
    assert _sharded._device_for_sums([tensor]) == expected
