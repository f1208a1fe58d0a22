"""State dicts in, and components out."""

import copy
import pickle
import runpy
import sys

import numpy as np
import pytest
import torch
from conftest import ROOT

import gramscope


def make_model():
    layers = [torch.nn.Linear(9, 9), torch.nn.BatchNorm1d(9), torch.nn.Linear(9, 9)]
    layers[2].weight = layers[0].weight
    return torch.nn.Sequential(*layers)


def flat(state):
    model = make_model()
    assert not model.load_state_dict(state, strict=False).unexpected_keys
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach().double().numpy()


@pytest.fixture
def states():
    torch.manual_seed(0)
    model, states = make_model(), []
    for _ in range(15):
        for weights in model.parameters():
            weights.data += torch.randn(weights.shape)
        states.append(copy.deepcopy(model.state_dict()))
    return states


@pytest.mark.parametrize("from_files", [False, True])
def test_the_mean_the_components_and_other_checkpoints(states, tmp_path, from_files):
    rows = np.array([flat(state) for state in states])
    for step, state in enumerate(states):
        torch.save(state, tmp_path / f"{step}.pt")
    given = [tmp_path / f"{step}.pt" for step in range(15)] if from_files else states
    result = gramscope.pca(given[:12], 3, steps=range(0, 120, 10))
    assert (result.dims, result.steps[-1]) == (rows.shape[1], 110)
    mean = rows[:12].mean(0)
    directions = np.linalg.svd(rows[:12] - mean, full_matrices=False)[2][:3]
    directions *= np.sign(directions @ (rows[0] - mean) * result.scores[0])[:, None]

    assert result.mean()["2.weight"].shape == (9, 9)
    np.testing.assert_allclose(flat(result.mean()), mean, atol=1e-5)
    np.testing.assert_allclose(flat(result.component(1)), directions[1], atol=1e-6)
    np.testing.assert_allclose(
        flat(result.weights_at(2, -3)), mean + [2, -3] @ directions[:2], atol=1e-5
    )
    np.testing.assert_allclose(result.transform(given), (rows - mean) @ directions.T, atol=1e-8)
    np.testing.assert_allclose(result.transform(given[3]), result.scores[3:4], atol=1e-8)
    assert isinstance(result.component(0, framework="numpy")["0.bias"], np.ndarray)

    with pytest.raises(ValueError, match="only 3 reliable components"):
        result.component(3)
    with pytest.raises(ValueError, match='"0.bias" is missing'):
        result.transform({k: v for k, v in states[0].items() if k != "0.bias"})
    with pytest.raises(ValueError, match="original result"):
        pickle.loads(pickle.dumps(result)).mean()


def test_compare_takes_state_dicts_and_arrays(states, rng, tmp_path):
    result = gramscope.compare([states[:9], states[5:]], 2, verdict=False, keep_gram=True)
    rows = np.array([flat(state) for state in states[:9] + states[5:]])
    centred = rows - rows.mean(0)
    np.testing.assert_allclose(result.gram, centred @ centred.T, atol=1e-7)
    assert result.plot().axes[0].has_data()
    result.save(tmp_path / "out")
    walks = rng.standard_normal((2, 20, 500)).cumsum(1)
    result = gramscope.compare(walks)
    np.testing.assert_allclose(
        result.pairs[0].distances, np.linalg.norm(walks[0] - walks[1], axis=1)
    )
    assert [run.long_range.finding for run in result.runs] == ["diffusive"] * 2


def test_the_loss_surface_example(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "surface.png")])
    names = runpy.run_path(str(ROOT / "examples/loss_surface.py"))
    surface, (x, y) = names["surface"], names["result"].scores[-1]
    at_the_end = surface[abs(names["ys"] - y).argmin(), abs(names["xs"] - x).argmin()]
    assert at_the_end < np.log(0.3) < surface.max()
    assert (tmp_path / "surface.png").exists()
