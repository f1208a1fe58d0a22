"""State dicts in memory go through the selection that files do."""

import copy

import numpy as np
import pytest
import torch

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


def test_quantised_state_dicts_are_refused(rng):
    rows = rng.integers(-99, 99, (5, 20, 30), dtype=np.int8)
    with pytest.raises(ValueError, match="quantised"):
        gramscope.pca([{"fc.weight": row, "fc.scale": rng.random(20)} for row in rows])
