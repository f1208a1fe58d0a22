"""Runs of LoRA adapters through the program."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
import torch
from conftest import EMULATOR, ROOT, assert_pca_of, launcher, needs_emulator, wait_for
from safetensors.numpy import load_file
from safetensors.torch import save_file

FIXTURES = ROOT / "tests/fixtures/adapters"
PATTERNS = FIXTURES / "patterns"


def changes(run="patterns", piece=""):
    tensors = np.load(FIXTURES / f"{run}.npz")
    return np.hstack([v.reshape(len(v), -1) for name, v in tensors.items() if piece in name])


def walks(rng, rows, outputs, inputs, step=0.002):
    return [
        rng.standard_normal(shape) / 20 + step * rng.standard_normal((rows, *shape)).cumsum(0)
        for shape in ((4, inputs), (outputs, 4))
    ]


def save_run(folder, a, b, dtype=torch.float32, modules=1):
    """Each module has the factors times its number."""
    for row in range(len(a)):
        (folder / f"checkpoint-{row}").mkdir(parents=True)
        tensors = {
            f"h.{module}.lora_{word}.weight": torch.tensor((module + 1) * values[row]).to(dtype)
            for module in range(modules)
            for word, values in (("A", a), ("B", b))
        }
        save_file(tensors, folder / f"checkpoint-{row}/adapter_model.safetensors")


def test_layers_and_directions_are_those_of_the_updates(program):
    result = program.result("pca", PATTERNS, "--per-layer", "--save-directions")
    assert_pca_of(program, changes(), rtol=1e-10)
    assert len(result["layers"]) == 5
    for layer in result["layers"]:
        own = changes(piece=layer["name"] + ".")
        assert layer["dims"] == own.shape[1]
        assert layer["variance_share"] == pytest.approx(own.var(0).sum() / changes().var(0).sum())
    mean = load_file(program.folder / "out/mean.safetensors")
    for name, values in np.load(FIXTURES / "patterns.npz").items():
        np.testing.assert_allclose(mean[name], values.mean(0), atol=1e-13)


def test_the_option_takes_the_stored_factors(program):
    result = program.result("pca", PATTERNS, "--adapter-factors")
    stored = [load_file(path) for path in sorted(PATTERNS.glob("*/*.safetensors"))]
    assert_pca_of(program, [np.concatenate([v.ravel() for v in s.values()]) for s in stored])
    assert result["options"]["adapter_factors"]


def test_scale_that_passes_between_the_factors_is_no_direction(program, rng):
    a, b = walks(rng, 24, 500, 500)
    growth = 1 + 0.03 * np.arange(24)[:, None, None]
    save_run(program.folder / "run", a * growth, b / growth)
    assert program.result("pca", "run", "--adapter-factors")["random_walk"]["p_value"] < 0.001
    assert program.result("pca", "run")["random_walk"]["p_value"] > 0.05
    assert_pca_of(program, b @ a, rtol=1e-5)


def test_the_verdict_knows_how_the_factors_were_rounded(program, rng):
    a, b = walks(rng, 24, 300, 300, step=3e-4)
    save_run(program.folder / "run", a, b, torch.bfloat16)
    stored_a, stored_b = (torch.tensor(v).bfloat16().double().numpy() for v in (a, b))
    steps, exact = np.diff(stored_b @ stored_a, axis=0), np.diff(b @ a, axis=0)
    test = program.result("pca", "run")["random_walk"]
    assert test["rounding_share"] == pytest.approx(1 - (exact**2).sum() / (steps**2).sum(), rel=0.2)
    assert test["p_value"] > 0.05


def test_no_update_is_formed(program, rng):
    # Each would take 80 GB. The factors also span several panels.
    a, b = (np.float32(values).astype("f8") for values in walks(rng, 3, 100_000, 100_000, 0.02))
    save_run(program.folder / "run", a, b)
    words = ("pca", "run", "--memory", "64M", "--device", "cpu")
    plan = json.loads(program.run(*words, "--dry-run", "--json").stdout)
    assert plan["inputs"][0]["tensors"][0]["shape"] == [100_000, 100_000]
    assert plan["read_bytes"] == 4 * (a.size + b.size)
    assert program.result(*words, "--project", 100, timeout=100)["dims"] == 10**10
    gram = [[np.sum((b[i].T @ b[j]) * (a[i] @ a[j].T)) for j in range(3)] for i in range(3)]
    centring = np.eye(3) - 1 / 3
    expected = np.linalg.eigvalsh(centring @ gram @ centring)[:0:-1]
    np.testing.assert_allclose(program.array("eigenvalues"), expected, rtol=1e-10)


def test_more_checkpoints_than_dimensions(program, rng):
    a, b = walks(rng, 12, 2, 3, step=0.1)
    save_run(program.folder / "run", a, b, torch.float64)
    assert "there are 6 for 12" in program.refusal("pca", "run")
    program.result("pca", "run", "--every", 2)
    assert_pca_of(program, (b @ a)[::2], rtol=1e-9)


def test_an_adapter_is_compared_with_stored_updates(program, rng):
    a, b = walks(rng, 6, 40, 50)
    save_run(program.folder / "run", a, b, torch.float64)
    (program.folder / "formed").mkdir()
    for row, update in enumerate(b @ a):
        np.savez(program.folder / f"formed/step{row}.npz", **{"h.0.weight": 2 * update})
    assert program.result("compare", "formed", "run")["pairs"][0]["cosine"] == pytest.approx(1)
    assert_pca_of(program, np.vstack([2 * b @ a, b @ a]))


def test_ranks_share_the_modules(program):
    program.launcher = launcher(2)
    program.result("pca", PATTERNS, "--per-layer", timeout=120)
    assert_pca_of(program, changes(), rtol=1e-10)


@needs_emulator
def test_on_the_emulated_gpu(program):
    emulated = os.environ | {"GRAMSCOPE_CUDA_MODULE": str(EMULATOR / "libgramscope_emulated.so")}
    run = FIXTURES / "rslora"
    program.result("compare", run, run, "--device", "cuda", env=emulated)
    expected = np.linalg.svd(changes("rslora") - changes("rslora").mean(0))[1][:3] ** 2
    np.testing.assert_allclose(program.array("eigenvalues")[:3], 2 * expected, rtol=1e-10)


def test_a_killed_job_resumes(program, rng):
    a, b = walks(rng, 6, 40, 50)
    save_run(program.folder / "run", a, b, torch.float64, modules=400)
    words = ("pca", "run", "--out", "out", "--quiet")
    with subprocess.Popen(program.words(*words, "--save-every", 1e-6), cwd=program.folder) as job:
        wait_for(program.folder / "out/restart.state")
        job.kill()
    assert program.run(*words, "--resume").returncode == 0
    assert "resumed" in (program.folder / "out/result.json").read_text()
    assert_pca_of(program, np.sqrt(np.sum(np.arange(1.0, 401) ** 4)) * b @ a, rtol=1e-9)


@pytest.mark.parametrize(("run", "name"), [("dora", "DoRA (use_dora)"), ("loha", "LOHA")])
def test_variants_that_are_no_product_are_refused(program, run, name):
    message = program.refusal("pca", FIXTURES / run)
    assert name in message
    assert "--adapter-factors" in message
    program.result("pca", FIXTURES / run, "--adapter-factors")


def test_dora_is_known_without_its_configuration(program):
    shutil.copytree(
        FIXTURES / "dora", program.folder / "run", ignore=shutil.ignore_patterns("*.json")
    )
    assert "DoRA" in program.refusal("pca", "run")


def test_methods_that_store_weights_need_no_option(program):
    assert program.result("pca", FIXTURES / "ia3")["dims"] == 2 * 16


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"r": 4}, "the rank 4, but the factors have rank 3"),
        ({"lora_alpha": "8"}, '"lora_alpha" is no number'),
        ({"lora_alpha": None}, "does not state both"),
        ({"alpha_pattern": {"(": 1}}, 'the pattern "(" is not understood'),
        ({"alpha_pattern": [1]}, "alpha_pattern is no JSON object"),
        ({"use_something_new": True}, "(use_something_new) is no plain product"),
        ({"deep": json.loads("[" * 20 + "]" * 20)}, "nests deeper"),
        ("{", "damaged"),
        (None, "checkpoint-1 has adapter_config.json, and checkpoint-3 has none"),
    ],
)
def test_a_configuration_that_gives_no_scale_is_refused(program, change, cause):
    shutil.copytree(FIXTURES / "rslora", program.folder / "run")
    path = program.folder / "run/checkpoint-3/adapter_config.json"
    if isinstance(change, dict):
        change = json.dumps(json.loads(path.read_text()) | change)
    path.write_text(change) if change else path.unlink()
    assert cause in program.refusal("pca", "run")


@pytest.mark.parametrize("left_out", ["lora_A", "lora_B"])
def test_half_a_pair_is_refused(program, left_out):
    message = program.refusal("pca", FIXTURES / "fan_in", "--exclude", left_out)
    assert "not one of a pair of factors" in message


def test_a_bad_value_is_located_in_its_factor(program, rng):
    a, b = walks(rng, 6, 40, 50)
    b[4, 2, 1] = np.nan
    save_run(program.folder / "run", a, b)
    message = program.refusal("pca", "run")
    assert (
        'checkpoint-4/adapter_model.safetensors: tensor "h.0.lora_B.weight", element 9' in message
    )
