"""Training runs as they lie on disk."""

import json
import os
import pickle
import resource
import shutil
import struct
import zipfile

import numpy as np
import pytest
from conftest import ROOT, assert_pca_of
from safetensors.numpy import load_file, save_file

FIXTURES = ROOT / "tests/fixtures/checkpoints"
EXPECTED = np.load(FIXTURES / "expected.npz")


def write_run(program, rows, names=None):
    """Cuts each row into three tensors in two layers."""
    run = program.folder / "run"
    run.mkdir()
    for index, row in enumerate(np.asarray(rows, dtype=np.float32)):
        half = len(row) // 2
        tensors = {
            "h.0.w": row[: half - 2].reshape(2, -1),
            "h.0.b": row[half - 2 : half],
            "head.w": row[half:],
        }
        save_file(tensors, run / f"{names[index] if names else f'step_{10 * index}'}.safetensors")
    return run


@pytest.fixture
def walk(rng):
    return rng.normal(size=(20, 400)).cumsum(0).astype(np.float32)


@pytest.mark.parametrize(
    ("run", "options", "steps", "notes"),
    [
        ("mixed", (), list(range(7000, 15000, 1000)), ("best.pt", "batch-norm", "integers")),
        ("views", ("--exclude", "odd.*"), [0, 1, 2], ("tied",)),
        (
            "trainer",
            (),
            [5, 10, 15, 100],
            ("model.safetensors, which has no step", "lm_head.weight"),
        ),
        ("adapter", ("--adapter-factors",), [1, 2, 3], ()),
    ],
)
def test_what_the_real_packages_wrote(program, run, options, steps, notes):
    result = program.result("pca", FIXTURES / run, *options, "--precision", "double")
    assert (result["steps"], result["dims"]) == (steps, EXPECTED[run].shape[1])
    assert_pca_of(program, EXPECTED[run], rtol=1e-9)
    for note in notes:
        assert note in " ".join(result["notes"])


def test_checkpoints_at_doubling_steps_keep_their_small_eigenvalues(program, rng):
    steps = 2 ** np.arange(16)
    rows = (rng.standard_normal((16, 3000)) * np.sqrt(steps)[:, None]).cumsum(axis=0)
    (program.folder / "run").mkdir()
    for step, row in zip(steps, rows, strict=True):
        np.savez(program.folder / f"run/step{step}.npz", weight=row)
    assert program.result("pca", "run")["product"] == "float64"
    assert_pca_of(program, rows, rtol=1e-6)


def test_tied_weights_count_once_in_any_order(program):
    shutil.copytree(FIXTURES / "trainer/checkpoint-100", program.folder / "run/checkpoint-1")
    shutil.copytree(FIXTURES / "trainer/checkpoint-5", program.folder / "run/checkpoint-5")
    program.result("pca", "run")
    assert_pca_of(program, EXPECTED["trainer"][[3, 0]])
    (program.folder / "copies").mkdir()
    for step, row in enumerate(EXPECTED["trainer"]):
        np.savez(program.folder / f"copies/{step}", a=row.reshape(4, -1), b=row.reshape(4, -1))
    assert "tied" in program.result("pca", "copies")["notes"][0]
    assert_pca_of(program, EXPECTED["trainer"])


@pytest.mark.parametrize(
    ("names", "steps"),
    [
        (["step_900", "step_9000", "step_10000"], [900, 9000, 10000]),
        (["resnet50_lr0.1_9", "resnet50_lr0.1_10", "resnet50_lr0.1_11"], [9, 10, 11]),
        (
            ["epoch=2-step=9-loss=0.9", "epoch=2-step=18-loss=0.5", "epoch=10-step=99-loss=0.7"],
            [9, 18, 99],
        ),
        (["loss0.9_iter8", "loss0.5_iter9", "loss0.1_iter10"], [8, 9, 10]),
        (["epoch1_step50", "epoch2_step5", "epoch2_step50"], None),
        (["m_1_500", "m_2_1000", "m_3_1500"], [500, 1000, 1500]),
        (["step500-a1f", "step2k-09c", "step10k-ffe"], [500, 2000, 10000]),
        (["opt-125m-1", "opt-125m-2", "opt-125m-10"], [1, 2, 10]),
    ],
)
def test_order_is_numeric(program, walk, names, steps):
    run = write_run(program, walk[:3], names)
    for inputs in ([run], sorted(run.iterdir())):
        result = program.result("pca", *inputs)
        assert result["checkpoints"] == [f"{name}.safetensors" for name in names]
        assert result["steps"] == steps
        assert "too few" in result["warnings"][0]
    assert f"Order: {names[0]}.safetensors, {names[1]}" in program.run("pca", run).stdout


def test_names_that_leave_the_order_open(program, walk):
    run = write_run(program, walk[:6], ["start", "end", "a_1", "a_2", "b_1", "b_2"])
    assert "two series" in program.refusal("pca", run)
    listed = program.result("pca", run / "start.safetensors", run / "end.safetensors")
    assert listed["checkpoints"] == ["start.safetensors", "end.safetensors"]
    assert "one checkpoint" in program.refusal("pca", run / "start.safetensors")


def test_windows_and_tensor_choice(program, walk):
    run = write_run(program, walk)
    np.save(program.folder / "x.npy", walk)
    for words, expected in [
        ((run, "--range", "50:120"), walk[5:13]),
        ((run, "--range", "50%:", "--every", 3), walk[10::3]),
        ((run, "--include", "h.0"), walk[:, :200]),
        ((run, "--include", "*.w", "--exclude", "head"), walk[:, :198]),
        (("x.npy", "--range", ":9", "--every", 2), walk[:10:2]),
    ]:
        program.result("pca", *words)
        assert_pca_of(program, expected)
    assert "matches no tensor" in program.refusal("pca", run, "--exclude", "tail")
    assert "from 0 to 190" in program.refusal("pca", run, "--range", "500:")


def test_layers_directions_and_plane(program, walk, rng):
    walk[:, 200:] += np.arange(20)[:, None] * rng.normal(size=200)
    result = program.result(
        "pca", write_run(program, walk), "--per-layer", "--save-directions", "--components", 2
    )
    assert_pca_of(program, walk)
    layers = {layer["name"]: layer for layer in result["layers"]}
    assert (layers["h.0"]["fit"]["model"], layers["head"]["fit"]["model"]) == ("walk", "drift")
    motion = np.diff(walk.astype(np.float64), axis=0) ** 2
    assert layers["head"]["motion_share"] == pytest.approx(motion[:, 200:].sum() / motion.sum())

    def flat(name):
        tensors = load_file(program.folder / f"out/{name}.safetensors")
        assert tensors["h.0.w"].shape == (2, 99)
        return np.concatenate([tensors[key].ravel() for key in ("h.0.w", "h.0.b", "head.w")])

    centred, plane = walk - flat("mean"), np.stack([flat("component_1"), flat("component_2")])
    np.testing.assert_allclose(plane @ plane.T, np.eye(2), atol=1e-4)
    np.testing.assert_allclose(centred @ plane.T, program.array("scores"), atol=1e-2)
    distances = np.linalg.norm(centred - centred @ plane.T @ plane, axis=1)
    np.testing.assert_allclose(program.array("plane_distance"), distances, rtol=1e-3)


def test_repeats_and_jumps_are_named(program, walk, rng):
    walk[5] = walk[4]
    walk[17] = walk[2]
    walk[11] += 150 * rng.normal(size=400)
    result = program.result("pca", write_run(program, walk))
    assert [warning.split(";")[0].split(",")[0] for warning in result["warnings"][1:]] == [
        "step_50.safetensors repeats step_40.safetensors",
        "step_110.safetensors jumps away and back",
        "step_170.safetensors repeats step_20.safetensors",
    ]
    assert result["fit"]["model"] == "walk"
    # The repeats make two eigenvalues zero, which is below the floor of float32 products.
    assert result["reliable_eigenvalues"] == 17
    program.result("pca", "run", "--precision", "double")
    assert_pca_of(program, walk, rtol=1e-6)


def test_damage_names_the_file_and_the_tensor(program, walk):
    run = write_run(program, walk)
    path = run / "step_70.safetensors"
    whole, tensors = path.read_bytes(), load_file(path)
    for contents, words in [
        (whole[:-5], 'tensor "head.w" ends at byte'),
        (bytes(len(whole)), "half-written"),
        (b"", "--skip-damaged"),
        (b"\xff" * 20, "limit"),
        (struct.pack("<Q", 99) + b"[" * 99, "nests deeper"),
    ]:
        path.write_bytes(contents)
        assert words in (message := program.refusal("pca", run))
        assert path.name in message
        assert path.name in program.result("pca", run, "--skip-damaged")["warnings"][0]
        assert_pca_of(program, np.delete(walk, 7, axis=0))
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    assert "git lfs pull" in program.refusal("pca", run)
    for changed, words in [
        (tensors | {"head.w": np.ones(7, "f4")}, 'tensor "head.w" is 7, but 200 in'),
        (tensors | {"new": np.ones(7, "f4")}, "--exclude new"),
        ({"h.0.w": tensors["h.0.w"]}, 'tensor "h.0.b" is missing'),
        (tensors | {"h.0.b": np.full(2, np.nan, "f4")}, 'step_70.safetensors: tensor "h.0.b"'),
        (tensors | {"h.0.b": np.full(2, np.inf, "f4")}, "at step 60, so use --range :60"),
    ]:
        save_file(changed, path)
        assert words in program.refusal("pca", run)


def test_what_is_not_read_says_how_to_convert_it(program):
    assert 'tensor "odd.sparse"' in program.refusal("pca", FIXTURES / "views")
    run = program.folder / "run"
    shutil.copytree(FIXTURES / "trainer", run)
    shard = sorted((run / "checkpoint-15").glob("model-*"))[1]
    shard.unlink()
    assert f"the shard {shard.name} is missing, with tensor" in program.refusal("pca", run)
    for name, words in [
        ("pytorch_model.bin", "legacy format"),
        ("pytorch_model_fsdp_0/__0_0.distcp", "lacks .metadata"),
        ("global_step15/bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt", "zero_to_fp32.py"),
    ]:
        shutil.rmtree(run / "checkpoint-15")
        (run / "checkpoint-15" / name).parent.mkdir(parents=True)
        shutil.copy(FIXTURES / "legacy.pt", run / "checkpoint-15" / name)
        assert words in program.refusal("pca", run)


def test_a_pickle_is_never_executed(program):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(program.folder / "executed"),)

    (program.folder / "run").mkdir()
    for step in (1, 2):
        with zipfile.ZipFile(program.folder / f"run/{step}.pt", "w") as archive:
            archive.writestr("a/data.pkl", pickle.dumps({"model": MakesFolder()}, protocol=2))
    assert "no floating-point weights" in program.refusal("pca", "run")
    assert not (program.folder / "executed").exists()


def test_more_checkpoints_than_open_files(program, rng):
    rows = rng.normal(size=(5000, 12)).astype(np.float32)
    run = write_run(program, rows)
    program.result(
        "pca", run, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    )
    assert_pca_of(program, rows)


def test_offsets_past_4_gib_and_counts_past_2_to_the_31(program):
    count = 2**31 + 8
    entries = {
        "big": {"dtype": "F16", "shape": [count], "data_offsets": [0, 2 * count]},
        "tail": {"dtype": "F32", "shape": [1], "data_offsets": [2 * count, 2 * count + 4]},
    }
    header = json.dumps(entries).encode()
    (program.folder / "run").mkdir()
    for step in (0, 1):
        # The rest is a hole in the file, and takes no disk.
        with open(program.folder / f"run/{step}.safetensors", "wb") as file:
            file.write(struct.pack("<Q", len(header)) + header)
            file.seek(2 * count - 2, os.SEEK_CUR)
            file.write(np.float16(3 * step).tobytes() + np.float32(4 * step).tobytes())
    result = program.result("pca", "run", "--device", "cpu")
    assert result["dims"] == count + 1
    assert result["total_variance"] == pytest.approx(25 / 2)
