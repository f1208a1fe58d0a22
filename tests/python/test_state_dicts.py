"""State dicts in memory go through the selection that files do."""

import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

import gramscope

pytestmark = pytest.mark.filterwarnings("ignore:no model is fitted")


@pytest.fixture
def checkpoints():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(20, 30), torch.nn.BatchNorm1d(30))
    slow, optimizer, saved = copy.deepcopy(model), torch.optim.Adam(model.parameters()), []
    for epoch in range(12):
        for weights, mean in zip(model.parameters(), slow.parameters(), strict=True):
            weights.grad = torch.randn(weights.shape)
            mean.data.lerp_(weights.data, 0.1)
        optimizer.step()
        state = {"model": model.state_dict(), "slow": slow, "solvers": [optimizer.state_dict()]}
        state |= {"loss": torch.tensor(9.5 - epoch), "rate": 0.5, "global_step": 7 * epoch}
        state |= {"name": np.str_("run"), "best": None}
        saved.append(copy.deepcopy(state))
    return saved


def test_loaded_checkpoints_give_what_their_files_give(checkpoints, tmp_path):
    for epoch, state in enumerate(checkpoints):
        torch.save(state, tmp_path / f"epoch_{epoch}.pt")
    files, loaded = gramscope.pca(tmp_path), gramscope.pca(checkpoints)
    assert (loaded.dims, list(loaded.steps)) == (690, list(range(0, 84, 7)))
    assert loaded.notes == files.notes
    np.testing.assert_array_equal(loaded.eigenvalues, files.eigenvalues)
    assert set(loaded.mean()) == {"0.weight", "0.bias", "1.weight", "1.bias"}
    np.testing.assert_allclose(files.transform(checkpoints[3]), files.scores[3:4], atol=1e-7)


def test_the_recorder_chooses_what_the_files_do(checkpoints, tmp_path):
    first, *later = checkpoints
    for state in checkpoints:
        # One snapshot shows no motion, so an average is known only by its name.
        state["ema"] = state.pop("slow")
        state["model"]["mask"] = torch.full((9, 9), -torch.inf).triu(1)
        state["model"]["tied.weight"] = state["model"]["0.weight"]
    first["solvers"][0]["state"].clear()
    with pytest.warns(UserWarning, match="ema.*running statistics.*loss.*mask"):
        recorder = gramscope.Recorder(first, tmp_path / "run.gsr", width=1000)
    with recorder:
        for state in later:
            recorder.record(parameters=state)
    assert all(word in " ".join(recorder.notes) for word in ("optimiser", "tied"))
    recorded, loaded = gramscope.pca(tmp_path / "run.gsr"), gramscope.pca(checkpoints)
    assert loaded.dims == 690
    np.testing.assert_allclose(recorded.eigenvalues, loaded.eigenvalues, rtol=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("options", "names"),
    [({}, "fc score temperature"), ({"exclude": "temp"}, "fc score"), ({"include": ["fc"]}, "fc")],
)
def test_the_recorder_keeps_trained_parameters_of_any_name(tmp_path, rng, options, names):
    rows = {
        name: rng.standard_normal((12, 20)).cumsum(0) for name in ("fc", "score", "temperature")
    }
    live = {name: torch.nn.Parameter(torch.tensor(own[0])) for name, own in rows.items()}
    model = torch.nn.ParameterDict({name: live[name] for name in ("fc", "score")})
    tree = {"model": model, "temperature": live["temperature"]}
    with gramscope.Recorder(tree, tmp_path / "run.gsr", width=100, **options) as recorder:
        for step in range(1, 12):
            for name, parameter in live.items():
                parameter.data.copy_(torch.tensor(rows[name][step]))
            recorder.record()
    data = np.hstack([rows[name] for name in names.split()])
    expected = np.linalg.svd(data - data.mean(0), compute_uv=False)[:-1] ** 2
    result = gramscope.pca(tmp_path / "run.gsr", verdict=False)
    np.testing.assert_allclose(result.eigenvalues, expected, rtol=1e-4)


def test_the_choice_reads_a_small_part_of_the_run(tmp_path, rng):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    rows = rng.standard_normal((8, 4, 500, 200), np.float32).cumsum(0)
    for step, row in enumerate(rows):
        save_file(dict(zip("qkvo", row, strict=True)), tmp_path / f"{step}.safetensors")
    gramscope.pca(tmp_path, verdict=False)
    before = bytes_read()
    assert gramscope.pca(tmp_path, verdict=False).dims == rows[0].size
    assert rows.nbytes <= bytes_read() - before < 1.02 * rows.nbytes


def test_quantised_state_dicts_are_refused(rng):
    rows = rng.integers(-99, 99, (5, 20, 30), dtype=np.int8)
    with pytest.raises(ValueError, match="quantised"):
        gramscope.pca([{"fc.weight": row, "fc.scale": rng.random(20)} for row in rows])
