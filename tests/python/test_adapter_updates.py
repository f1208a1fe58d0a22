"""LoRA's updates, against those that peft makes and against products in extended precision."""

import json
import shutil

import numpy as np
import pytest
from conftest import ROOT
from safetensors.numpy import save_file

import gramscope

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FIXTURES = ROOT / "tests/fixtures/adapters"
# The first is taken from its factors, and the second is so small that it is formed.
MODULES = {"h.0.q": (70, 90), "h.1.v": (5, 6)}


def make_factors(rng, rows=10, rank=3, step=1e-2, kind="walk", dtype="f4", start=None):
    factors = {}
    for module, (outputs, inputs) in MODULES.items():
        for word, shape in (("A", (rank, inputs)), ("B", (outputs, rank))):
            name = f"{module}.lora_{word}.weight"
            steps = rng.standard_normal((rows, *shape))
            if kind == "smooth":
                decay = np.exp(-np.linspace(0, 1, rows)[:, None, None] * rng.uniform(0, 2, shape))
                steps = decay * steps[0]
            elif kind == "uneven":
                steps *= 10 ** rng.uniform(-3, 0, (rows, 1, 1))
            elif kind == "frozen A" and word == "A":
                steps *= 0
            steps[0] = 0
            origin = rng.standard_normal(shape) if start is None else start[name][0]
            values = origin + step * (steps if kind == "scatter" else steps.cumsum(0))
            if kind == "trading scale":
                values *= (1 + 0.03 * np.arange(rows)[:, None, None]) ** (1 if word == "A" else -1)
            factors[name] = values.astype(dtype)
    return factors


def save_run(folder, factors, alphas):
    """Returns the updates of each module, formed in extended precision."""
    rows, rank, _ = factors["h.0.q.lora_A.weight"].shape
    alphas = np.broadcast_to(alphas, rows)
    for row, alpha in enumerate(alphas.tolist()):
        place = folder / f"checkpoint-{row}"
        place.mkdir(parents=True)
        save_file({k: v[row] for k, v in factors.items()}, place / "adapter_model.safetensors")
        config = {"peft_type": "LORA", "r": rank, "lora_alpha": alpha}
        (place / "adapter_config.json").write_text(json.dumps(config))
    wide = {name: values.astype(np.longdouble) for name, values in factors.items()}
    scales = (alphas / rank)[:, None, None]
    return {m: scales * (wide[f"{m}.lora_B.weight"] @ wide[f"{m}.lora_A.weight"]) for m in MODULES}


def flat(tensors):
    return np.hstack([values.reshape(len(values), -1) for values in tensors.values()])


def svd_of(rows):
    left, singular, right = np.linalg.svd((rows - rows.mean(0)).astype("f8"), full_matrices=False)
    return (left * singular)[:, :-1], singular[:-1] ** 2, right[:-1]


def assert_within_bound(result, rows, down_to=1e-8):
    expected = svd_of(rows)[1]
    count, bound = result.details["reliable_eigenvalues"], result.details["checks"]["error_bound"]
    assert count >= np.sum(expected > down_to * expected[0])
    np.testing.assert_allclose(result.eigenvalues[:count], expected[:count], rtol=bound)


@pytest.mark.parametrize("run", ["patterns", "rslora", "fan_in"])
def test_the_updates_are_those_that_peft_adds(run):
    changes = dict(np.load(FIXTURES / f"{run}.npz"))
    rows = flat(changes)
    scores, eigenvalues, directions = svd_of(rows)
    result = gramscope.pca(FIXTURES / run, precision="double")
    assert result.dims == rows.shape[1]
    np.testing.assert_allclose(result.eigenvalues, eigenvalues, rtol=1e-12)
    signs = np.sign(np.sum(result.scores * scores, axis=0))
    np.testing.assert_allclose(result.scores, signs * scores, atol=1e-11)

    mean = result.mean(framework="numpy")
    assert set(mean) == set(changes)
    for name, values in changes.items():
        np.testing.assert_allclose(mean[name], values.mean(0), atol=1e-13)
    first = result.component(0, framework="numpy")
    direction = np.concatenate([first[name].ravel() for name in changes])
    np.testing.assert_allclose(direction, signs[0] * directions[0], atol=1e-11)
    placed = result.transform(FIXTURES / run / "checkpoint-3")
    np.testing.assert_allclose(placed[0], result.scores[2], atol=1e-11)


@pytest.mark.parametrize("kind", ["walk", "smooth", "scatter", "uneven", "frozen A"])
@pytest.mark.parametrize(("step", "dtype"), [(1e-1, "f2"), (1e-6, "f4"), (1e-8, "f8")])
def test_small_steps_keep_their_digits(tmp_path, rng, kind, step, dtype):
    factors = make_factors(rng, 14, step=step, kind=kind, dtype=dtype)
    rows = save_run(tmp_path, factors, 5)["h.0.q"].reshape(14, -1)
    assert_within_bound(gramscope.pca(tmp_path, include="h.0.q", verdict=False), rows)


@pytest.mark.parametrize("step", [1e-2, 1e-5, 1e-7, 1e-8, 1e-10])
@pytest.mark.parametrize("module", MODULES)
def test_the_bound_covers_factors_that_move_against_each_other(tmp_path, rng, step, module):
    factors = make_factors(rng, 24, step=step, kind="trading scale", dtype="f8")
    rows = save_run(tmp_path, factors, 5)[module].reshape(24, -1)
    result = gramscope.pca(tmp_path, include=module, verdict=False)
    assert_within_bound(result, rows, down_to=1e-3 if step >= 1e-5 else 2)
    if (step, module) == (1e-10, "h.0.q"):
        assert result.reliable_eigenvalues == 0


def test_a_scale_that_changes_within_a_run(tmp_path, rng):
    updates = save_run(tmp_path, make_factors(rng), [4, 4, 4, 5, 6, 6, 6, 4, 4, 4])
    assert_within_bound(gramscope.pca(tmp_path, precision="double"), flat(updates), 1e-6)


def test_runs_of_other_ranks_scales_and_starts_are_compared(tmp_path, rng):
    first = make_factors(rng, step=1e-5)
    runs = {
        "first": (first, 6),
        "fork": (make_factors(rng, 7, step=1e-5, start=first), 6),
        "seed": (make_factors(rng, 8), 6),
        "rank": (make_factors(rng, 9, rank=5, dtype="f8"), 6),
        "scale": (make_factors(rng, 6, start=first), 7),
        "frozen": (make_factors(rng, 4, step=0), 6),
    }
    rows = [flat(save_run(tmp_path / name, *run)) for name, run in runs.items()]
    result = gramscope.compare([tmp_path / name for name in runs], 3)
    formed = gramscope.compare([own.astype("f8") for own in rows], 3, precision="double")
    assert_within_bound(result, np.vstack(rows))
    for run, own in zip(result.details["runs"], rows, strict=True):
        assert run["total_variance"] == pytest.approx(
            svd_of(own - own[0])[1].sum(), rel=1e-8, abs=0
        )
    for pair, expected in zip(result.pairs, formed.pairs, strict=True):
        one, other = rows[pair.first], rows[pair.second]
        count = min(len(one), len(other))
        distances = np.linalg.norm((one[:count] - other[:count]).astype("f8"), axis=1)
        np.testing.assert_allclose(pair.distances, distances, rtol=1e-6, atol=1e-8)
        np.testing.assert_allclose(pair.cosines, expected.cosines, atol=1e-6)
        np.testing.assert_allclose(pair.angles, expected.angles, atol=1e-4)
        assert pair.independent_cosine == pytest.approx(expected.independent_cosine, abs=1e-4)


def test_another_basis_of_the_same_update_is_the_same_run(tmp_path, rng):
    factors = make_factors(rng, dtype="f8")
    mixing = rng.standard_normal((10, 3, 3)) + 3 * np.eye(3)
    mixed = {
        name: mixing @ values if "lora_A" in name else values @ np.linalg.inv(mixing)
        for name, values in factors.items()
    }
    save_run(tmp_path / "a", factors, 3)
    save_run(tmp_path / "b", mixed, 3)
    runs = [tmp_path / "a", tmp_path / "b"]
    assert gramscope.compare(runs).pairs[0].cosine == pytest.approx(1, abs=1e-9)
    assert abs(gramscope.compare(runs, adapter_factors=True).pairs[0].cosine) < 0.3


@pytest.mark.parametrize(
    ("a", "b", "alpha"),
    [
        ("lora_A.default.weight", "lora_B.default.weight", None),
        ("lora_A", "lora_B", None),
        ("lora_down.weight", "lora_up.weight", 12),
    ],
)
def test_state_dicts_hold_adapters_too(rng, a, b, alpha):
    right, left, *_ = make_factors(rng, dtype="f8").values()
    beside = {"q.weight": rng.standard_normal((70, 90))}
    if alpha:
        beside["q.alpha"] = np.array(float(alpha))
    states = [beside | {f"q.{a}": right[row], f"q.{b}": left[row]} for row in range(10)]
    updates = (alpha / 3 if alpha else 1) * left @ right
    assert_within_bound(gramscope.pca(states), updates.reshape(10, -1))


def test_an_unknown_scale_is_not_set_against_a_known_one(tmp_path, rng):
    save_run(tmp_path / "known", make_factors(rng), 6)
    shutil.copytree(tmp_path / "known", tmp_path / "bare", ignore=shutil.ignore_patterns("*.json"))
    with pytest.raises(ValueError, match=r"bare: no adapter_config\.json .* adapter_factors=True"):
        gramscope.compare([tmp_path / "known", tmp_path / "bare"])
    with pytest.raises(ValueError, match="gives its scale"):
        gramscope.pca(tmp_path / "known").transform(tmp_path / "bare/checkpoint-2")


def test_factors_may_be_shared_between_modules(rng):
    a, b, *_ = make_factors(rng, dtype="f8").values()
    other = make_factors(rng, dtype="f8")["h.0.q.lora_B.weight"]
    factors = {"k": (a, b), "q": (a, other), "v": (a, b)}
    states = [
        {
            f"{module}.lora_{word}.weight": values[row]
            for module, pair in factors.items()
            for word, values in zip("AB", pair, strict=True)
        }
        for row in range(10)
    ]
    result = gramscope.pca(states)
    # Tied weights count once.
    assert_within_bound(result, flat({"k": b @ a, "q": other @ a}))
    np.testing.assert_allclose(result.mean(framework="numpy")["v.weight"], (b @ a).mean(0))


def test_one_configuration_serves_a_run_that_starts_from_zero(tmp_path, rng):
    factors = make_factors(rng)
    for module in MODULES:
        factors[f"{module}.lora_B.weight"] -= factors[f"{module}.lora_B.weight"][0].copy()
    updates = save_run(tmp_path / "run", factors, 7)
    for path in list(tmp_path.glob("run/*/adapter_config.json")):
        path.replace(tmp_path / "run/adapter_config.json")
    assert_within_bound(gramscope.pca(tmp_path / "run"), flat(updates))


def test_a_warning_says_where_an_unknown_scale_matters(rng):
    factors = make_factors(rng) | {"head.weight": rng.standard_normal((10, 4, 4)).cumsum(0)}
    with pytest.warns(UserWarning, match="may weigh more or less"):
        gramscope.pca([{name: v[row] for name, v in factors.items()} for row in range(10)])
