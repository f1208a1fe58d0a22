"""Run folders as the frameworks write them."""

import json
import tarfile

import numpy as np
import pytest
import torch
from conftest import assert_pca_of
from runs import put

STEPS = [500 * (row + 1) for row in range(12)]


@pytest.fixture
def walk(rng):
    return lambda rows=12, dims=600: rng.standard_normal((rows, dims)).cumsum(0).astype("f4")


def as_folder_and_list(program, *options):
    """Both give the same, and the shell sorts a list as text."""
    files = sorted(str(p) for p in (program.folder / "run").rglob("*") if p.is_file())
    listed = program.result("pca", *files, *options)
    eigenvalues = program.array("eigenvalues")
    result = program.result("pca", "run", *options)
    np.testing.assert_array_equal(program.array("eigenvalues"), eigenvalues)
    assert (listed["steps"], listed["checkpoints"]) == (result["steps"], result["checkpoints"])
    assert result["steps"] == STEPS
    return " ".join(result["notes"]), " ".join(listed["notes"])


@pytest.mark.parametrize(
    ("pattern", "beside"),
    [
        ("checkpoint-{step}/unet/diffusion_pytorch_model.safetensors", "../optimizer.bin"),
        ("step{step}/models--lab--lm/snapshots/{hash}/model.safetensors", None),
        ("iter_{step:07}/mp_rank_00/model_optim_rng.pt", "distrib_optim.pt"),
        (
            "global_step{step}/mp_rank_00_model_states.pt",
            "zero_pp_rank_0_mp_rank_00_optim_states.pt",
        ),
        ("checkpoint_{epoch}_{step}.pt", None),
        ("model_{step}.t7", None),
        ("{step}/policy/model.safetensors", None),
    ],
)
def test_steps_are_found_anywhere_in_the_path(program, walk, rng, pattern, beside):
    data = walk()
    for row, step in enumerate(STEPS):
        name = pattern.format(step=step, epoch=row // 4 + 1, hash=rng.bytes(20).hex())
        path = program.folder / "run" / name
        plain = path.suffix == ".safetensors"
        put(path, {"w": data[row]} if plain else {"model": {"w": torch.tensor(data[row])}})
        if beside:
            put(path.parent / beside, {"state": torch.zeros(3)})
    as_folder_and_list(program)
    assert_pca_of(program, data)


@pytest.mark.parametrize(
    ("other", "files"),
    [
        ("state_dict", lambda w, v: {"last.ckpt": {"state_dict": v, "current_model_state": w}}),
        ("ema", lambda w, v: {"model.pt": {"model": w, "ema": v}}),
        ("G_ema", lambda w, v: {"model.pt": {"G": w, "G_ema": v}}),
        (
            "model_ema",
            lambda w, v: {"a.ckpt": {"state_dict": {"model.w": w["w"], "model_ema.w": v["w"]}}},
        ),
        ("unet_ema", lambda w, v: {"unet/a.bin": w, "unet_ema/a.bin": v}),
        ("text_encoder", lambda w, v: {"unet/a.bin": w, "text_encoder/model.pt": v}),
        ("pytorch_model_1", lambda w, v: {"pytorch_model.bin": w, "pytorch_model_1.bin": v}),
        ("adapter_model", lambda w, v: {"pytorch_model.bin": w, "adapter_model.bin": v}),
        ("mp_rank_01", lambda w, v: {"mp_rank_00/a.pt": w, "mp_rank_01/a.pt": v}),
    ],
)
def test_other_weights_are_named_and_can_be_chosen(program, walk, other, files):
    trained, second = walk(), walk()
    for step, *rows in zip(STEPS, trained, second, strict=True):
        for name, content in files(*({"w": torch.tensor(row)} for row in rows)).items():
            put(program.folder / f"run/checkpoint-{step}" / name, content)
    for notes in as_folder_and_list(program):
        assert other in notes
        assert "--weights" in notes
    assert_pca_of(program, trained)
    as_folder_and_list(program, "--weights", other)
    assert_pca_of(program, second)
    assert "--weights nothing" in program.refusal("pca", "run", "--weights", "nothing")


def test_equal_candidates_are_not_guessed_between(program, walk):
    for step, row in zip(STEPS, walk(), strict=True):
        for name in ("actor", "critic"):
            put(program.folder / f"run/step{step}/{name}.safetensors", {"w": row})
    assert "actor.safetensors and critic" in program.refusal("pca", "run")
    as_folder_and_list(program, "--weights", "critic")


def test_an_unlisted_shard_is_read_and_a_placeholder_named(program, walk):
    data = walk()
    for step, row in zip(STEPS, data, strict=True):
        folder = program.folder / f"run/step{step}"
        put(folder / "model-00001-of-00002.safetensors", {"a": row[:200]})
        put(folder / "model-00002-of-00002.safetensors", {"b": row[200:], "head": row[:0]})
        index = {"weight_map": {"a": "model-00001-of-00002.safetensors"}}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    for notes in as_folder_and_list(program):
        assert "the index omits" in notes
        assert '"head"' in notes
    assert_pca_of(program, data)


@pytest.mark.parametrize(
    ("rows", "copied", "columns", "source"),
    [
        (14, [7], slice(3000, None), 13),
        (60, range(25), slice(None), 59),
        (60, [40, 41, 42], slice(1500), 3),
        (40, [39], slice(4000), 0),
        (40, [0], slice(4000), 39),
    ],
)
def test_copies_of_far_rows_stay_out_of_the_verdict(program, walk, rows, copied, columns, source):
    data = walk(rows, 6000)
    data[list(copied), columns] = data[source, columns]
    np.save(program.folder / "run.npy", data)
    result = program.result("pca", "run.npy")
    (warning,) = [text for text in result["warnings"] if text.startswith(f"row {copied[0]} ")]
    assert f"row {source};" in warning
    assert len(program.array("lag_cosines")) == rows - len(copied) - 2
    assert result["random_walk"]["p_value"] > 0.02
    assert result["fit"]["model"] == "walk"


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("epoch{}.weights.h5", b"\x89HDF\r\n\x1a\n", "Keras"),
        ("epoch{}.keras", b"PK\3\4", "Keras"),
        ("checkpoint-{}/flax_model.msgpack", b"\x81\xa1a", "Flax"),
        ("checkpoint_{}", b"\x83\xa4step", "Flax"),
        ("{}/default/manifest.ocdbt", b"x", "Orbax"),
        ("step{}.tar", None, "tar -xf"),
        ("step{}.t7", b"\3\0\0\0", "Lua"),
    ],
)
def test_other_formats_are_refused_by_name(program, name, content, words):
    for step in range(3):
        path = program.folder / "run" / name.format(step)
        path.parent.mkdir(parents=True, exist_ok=True)
        if content:
            path.write_bytes(content + bytes(900))
        else:
            with tarfile.open(path, "w") as archive:
                archive.add(__file__, "weights")
    assert words in program.refusal("pca", "run")


def test_the_result_records_how_the_run_was_read(program, walk):
    for step, row in zip(STEPS, walk(), strict=True):
        put(program.folder / f"run/step{step}.safetensors", {"a": row, "b": row[::-1].copy()})
    options = program.result("pca", "run", "--range", "1000:", "--every", 2, "--include", "a")
    expected = {"range": "1000:", "every": 2, "include": ["a"], "exclude": [], "per_layer": False}
    assert options["options"].items() >= expected.items()
