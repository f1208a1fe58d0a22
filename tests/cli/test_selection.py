"""Which numbers are the weights: each case must give the PCA of the trained tensors alone."""

import copy
import io
import warnings
import zipfile

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from conftest import assert_pca_of
from runs import STEPS, averaged, flat, put, walk
from torch import nn

ROWS = range(len(STEPS))
W, V, SMALL = walk(1), walk(2, shape=(25, 16)), walk(3, shape=(4, 5))
MEAN = averaged(W, 0.9)
NOISE = torch.tensor(np.random.default_rng(4).standard_normal((len(STEPS), 20, 30)), dtype=W.dtype)
DRAWN_APART = averaged([NOISE[0] / 20, *W[1:]], 0.99)


def adam(row):
    moments = {"step": torch.tensor(1.0 * row), "exp_avg": NOISE[row], "exp_avg_sq": 9 * W[row]}
    return {"state": {0: moments}, "param_groups": [{"lr": 0.1, "params": [0]}]}


def ring(row):
    """A tenth of it is written between checkpoints."""
    return torch.cat([NOISE[max(row - (row - k) % 10, 0), 2 * k : 2 * k + 2] for k in range(10)])


def save(program, files_of):
    for row, step in enumerate(STEPS):
        for name, content in files_of(row).items():
            put(program.folder / "run" / name.format(step), content)


def notes_of(program, *expected, options=()):
    result = program.result("pca", "run", *options)
    assert result["dims"] == flat(*expected).shape[1]
    assert_pca_of(program, flat(*expected))
    return " ".join(result["notes"])


@pytest.mark.parametrize(
    ("named", "content"),
    [
        ("solver.state.0", lambda t: {"G": {"w": W[t]}, "solver": adam(t)}),
        ("1.state.0", lambda t: [{"w": W[t]}, adam(t), t]),
        ("state.0", lambda t: {"model": {"w": W[t]}} | adam(t)),
        ("exp_avg", lambda t: {"w": W[t], "chained_0.optimizer.state.exp_avg.w": 9 * W[t]}),
        ('"v.w"', lambda t: {"theta": {"w": W[t]}, "m": {"w": NOISE[t]}, "v": {"w": W[t] ** 2}}),
        ("seen", lambda t: {"w": W[t], "norm.seen": torch.tensor(64.0 * t)}),
        ("elbo", lambda t: {"w": W[t], "elbo": torch.tensor(3.3 / (1 + t))}),
        ("kl", lambda t: {"w": W[t], "kl": torch.tensor(0.15 / (1 + t / 10))}),
        ("val_loss", lambda t: {"w": W[t]} | ({"val_loss": torch.tensor(1e-9)} if t % 2 else {})),
        ("load", lambda t: {"w": W[t], "router.load": torch.arange(8.0) * t}),
        ("history", lambda t: {"model": {"w": W[t]}, "history": torch.ones(t)}),
        ("logits", lambda t: {"model": {"w": W[t]}, "logits": 50 * V[t]}),
        ("bank", lambda t: {"w": W[t], "bank": NOISE[t] + 3}),
        ("ring", lambda t: {"w": W[t], "ring": ring(t)}),
        ("slow", lambda t: {"slow": {"w": MEAN[t]}, "fast": {"w": W[t]}}),
        ("enc_k", lambda t: {"net.enc_k.w": MEAN[t], "net.enc_q.w": W[t]}),
        ("shadow", lambda t: {"model": {"w": W[t]}, "shadow": [MEAN[t]]}),
        ('"b"', lambda t: {"a.w": W[t], "b.w": averaged(W, 0.03)[t]}),
        ('"model"', lambda t: {"model": {"w": MEAN[t]}, "ema_source": {"w": W[t]}}),
        ("target", lambda t: {"online.w": W[t], "target.w": W[max(t - 1, 0)].clone()}),
        ("target", lambda t: {"online.w": W[t], "target.w": DRAWN_APART[t]}),
        ("ema", lambda t: {"model": {"w": W[t]}} | ({"ema": {"w": MEAN[t]}} if t > 5 else {})),
        ("teacher", lambda t: {"student.w": W[t], "teacher.w": V[0]}),
        ("reference", lambda t: {"model": {"w": W[t]}, "reference": {"w": W[0]}}),
        ("mask", lambda t: {"w": W[t], "mask": torch.full((9, 9), -torch.inf).triu(1)}),
        ("mask", lambda t: {"w": W[t], "mask": torch.full((9, 9), torch.finfo().min).triu(1)}),
        ("pad", lambda t: {"w": W[t], "pad": torch.tensor([torch.nan] + [0.0] * 5000)}),
        ("ids", lambda t: {"w": W[t], "ids": (NOISE[t] * 99).long(), "on": NOISE[t] > 0}),
    ],
)
def test_what_is_no_weight_is_left_out_and_named(program, named, content):
    save(program, lambda row: {"step_{}.pt": content(row)})
    assert named in notes_of(program, W)


def test_include_brings_back_what_was_left_out(program):
    save(program, lambda t: {"{}.pt": {"net.w": W[t], "old.net.w": MEAN[t], "bank": NOISE[t]}})
    notes_of(program, W, options=("--include", "net"))
    notes_of(program, W, NOISE, options=("--include", "*", "--include", "bank"))
    notes_of(program, MEAN, options=("--weights", "old"))


@pytest.mark.parametrize(
    "files",
    [
        lambda t: {"s{}.pt": {"model": {"w": W[t]}, "decoder": {"u": V[t]}}},
        lambda t: {"s{}.pt": {"encoder": {"w": W[t]}, "up_sampler": {"w": V[t]}}},
        lambda t: {"s{}.pt": {"opt.fc.weight": W[t], "head.weight": V[t], "optim.m.w": NOISE[t]}},
        lambda t: {"s{}.pt": {"model": {"w": W[t]}, "prototypes": nn.Parameter(V[t].clone())}},
        lambda t: (
            {"s{}/net.pt": {"a": W[t], "b": V[t]}}
            | {f"s{{}}/extra_{k}.pt": {"state": torch.arange(5000) * t + k} for k in range(2)}
        ),
        lambda t: {"step{}_stage0.pt": {"a.w": W[t]}, "step{}_stage1.pt": {"b.w": V[t]}},
        lambda t: {"m_0_{}.pt": {"a.w": W[t]}, "m_1_{}.pt": {"b.w": V[t]}},
        lambda t: {"s{}/opt-125m.pt": {"w": W[t]}, "s{}/value_head.pt": {"w": V[t]}},
        lambda t: {"s{}/model.pt": {"a.w": W[t]}, "s{}/head_adam.pt": {"b.w": V[t]}},
        lambda t: {"enc_{}.pt": {"a": W[t]}, "dec_{}.pt": {"b": V[t]}, "solver_{}.pt": adam(t)},
        lambda t: (
            {"i{}/mp_rank_00_model_states.pt": {"module": {"v": V[t]}}}
            | {f"i{{}}/layer_{k}-model_states.pt": {"w": w} for k, w in enumerate(W[t].chunk(2))}
        ),
        lambda t: {
            f"i{{}}/mp_rank_0{k}/model_optim_rng.pt": {"model": {"w": w, "shared": V[t].ravel()}}
            for k, w in enumerate(W[t].chunk(2))
        },
        lambda t: {"s{}/model.pt": {"base": NOISE[0]}, "s{}/tuned.pt": {"a": W[t], "b": V[t]}},
        lambda t: {
            "s{}/model.pt": {"a": W[t], "b": V[t]},
            "s{}/solver.pt": adam(t),
            "s{}/ds/mp_rank_00_model_states.pt": {"module": {"a": W[t], "b": V[t]}},
        },
    ],
)
def test_the_parts_of_one_model_are_joined(program, files):
    save(program, files)
    notes_of(program, W, V)


def test_all_rows_come_from_one_file(program):
    early, late = {"s{}/old.pt": MEAN}, {"s{}/old.pt": MEAN, "s{}/model.pt": W}
    save(program, lambda t: {name: {"w": w[t]} for name, w in (late if t > 5 else early).items()})
    message = program.refusal("pca", "run")
    assert all(words in message for words in ("old.pt", "model.pt", "--weights"))
    notes_of(program, MEAN, options=("--weights", "old"))
    notes_of(program, W[6:], options=("--range", f"{STEPS[6]}:"))


def quantised(w, name="fc.weight", scale_name="fc.scale", dtype=torch.int8):
    scale = w.abs().amax(1, keepdim=True) / 127
    return {name: (w / scale).round().to(dtype), scale_name: scale}


@pytest.mark.parametrize(
    "content",
    [
        lambda t: quantised(W[t]) | {"norm.weight": SMALL[t]},
        lambda t: quantised(W[t], "fc.qweight", "fc.scales", torch.int32),
        lambda t: quantised(W[t], "fc.q", "fc.s"),
        lambda t: quantised(W[0]) | {"fc.scale": SMALL[t]},
        lambda t: quantised(W[0]),
        lambda t: {"fc.weight": W[t].to(torch.float8_e4m3fn), "fc.scale": SMALL[t]},
    ],
)
def test_quantised_weights_are_refused(program, content):
    save(program, lambda row: {"step_{}.pt": content(row)})
    assert "quantised" in program.refusal("pca", "run")


def test_a_frozen_quantised_base_goes_with_its_scales(program):
    save(program, lambda t: {"{}.pt": quantised(W[0], scale_name="fc.weight.absmax") | {"h": V[t]}})
    assert "fc.weight.absmax" in notes_of(program, V)


class Tuned(nn.Module):
    """A frozen layer, equal blocks, a head that starts at zero, and a learned temperature."""

    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(8, 16).requires_grad_(False)
        self.memory = nn.LSTM(16, 16)
        self.left = nn.Linear(16, 16)
        self.right = copy.deepcopy(self.left)
        self.head = nn.Linear(16, 4)
        self.temperature = nn.Parameter(torch.tensor(1.0))
        nn.init.zeros_(self.head.weight)

    def forward(self, x):
        hidden = self.memory(self.frozen(x))[0]
        return self.head(self.left(hidden).tanh() + self.right(hidden).relu()) * self.temperature


@pytest.mark.parametrize("steps", [(0, 5, 10), (1, 4, 16, 64), range(5, 65, 5)])
@pytest.mark.parametrize("make", [Tuned, lambda: nn.Linear(8, 4)])
def test_a_plain_run_keeps_every_parameter(program, make, steps):
    torch.manual_seed(0)
    model, rows = make(), []
    optimizer = torch.optim.AdamW(model.parameters(), 0.01)
    for step in range(max(steps) + 1):
        if step in steps:
            put(program.folder / f"run/{step}.pt", {"net": model.state_dict()})
            rows.append(nn.utils.parameters_to_vector(model.parameters()).detach())
        x = torch.randn(16, 8)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), x[:, :4].argmax(1)).backward()
        optimizer.step()
    notes_of(program, torch.stack(rows))


@pytest.mark.parametrize("kept", [0, 0.5, 0.9])
def test_layers_under_strong_decay_are_neither_averages_nor_queues(program, rng, kept):
    noise = torch.tensor(rng.standard_normal((4, *W.shape)), dtype=W.dtype)
    # Each keeps this share of itself, and gets noise at its own scale. The first starts far out.
    noise[0, 0] *= 10
    q, k, v, tokens = (
        scale * averaged(rows, kept) for scale, rows in zip((1, 1.2, 4, 1), noise, strict=True)
    )
    layers = {"q.weight": q, "k.weight": k, "v.weight": v, "tokens": tokens, "head.weight": V}
    save(program, lambda t: {"{}.pt": {name: rows[t].clone() for name, rows in layers.items()}})
    notes_of(program, *layers.values())


def test_a_small_table_that_scatters_at_the_pace_of_the_weights_is_no_queue(program):
    places = 0.0015 * NOISE[:, :4, :16]
    save(program, lambda t: {"{}.pt": {"a.weight": W[t], "b.weight": V[t], "places": places[t]}})
    notes_of(program, W, V, places)


def save_zipped(content, path):
    with zipfile.ZipFile(f"{path}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for key, value in content.items():
            torch.save(value, buffer := io.BytesIO())
            archive.writestr(f"{key}.pth", buffer.getvalue())


def save_in_safetensors(content, path):
    kind = dcp.filesystem.SerializationFormat.SAFETENSORS
    dcp.save(content, storage_writer=dcp.FileSystemWriter(path, serialization_format=kind))


@pytest.mark.parametrize(
    "saver",
    [
        lambda content, path: dcp.save(content, checkpoint_id=path),
        lambda content, path: dcp.save(content, checkpoint_id=path, use_collectives=False),
        save_in_safetensors,
        save_zipped,
        lambda content, path: torch.save(
            content | {"model": {"w": torch._neg_view(-content["model"]["w"])}}, f"{path}.pt"
        ),
    ],
)
def test_every_format_gives_one_answer(program, saver):
    (program.folder / "run/checkpoint").mkdir(parents=True)
    for t in ROWS:
        state = {"model": {"w": W[t]}, "solver": adam(t), "loss": torch.tensor(9.5 - t)}
        with warnings.catch_warnings(action="ignore"):
            saver(state | {"clock": {"step": STEPS[t]}}, program.folder / f"run/checkpoint/ep{t}")
    notes_of(program, W)
    assert program.result("pca", "run")["steps"] == STEPS


def test_ranks_that_each_write_safetensors_are_joined(program):
    from safetensors.torch import save_file

    for t, step in enumerate(STEPS):
        (folder := program.folder / f"run/step{step}").mkdir(parents=True)
        for rank, half in enumerate(W[t].chunk(2, dim=1)):
            places = f'{{"w": {{"saved_offsets": [0, {15 * rank}]}}}}'
            name = f"shard-0000{rank + 1}-model-00001-of-00001.safetensors"
            save_file({"w": half.contiguous()}, folder / name, {"DCP_SHARDING_INFO": places})
    notes_of(program, W)


def test_layouts_that_are_not_read_are_named(program):
    save(
        program,
        lambda t: {
            f"global_step{{}}/zero_pp_rank_{rank}_mp_rank_00_model_states.pt": {"w": torch.empty(0)}
            for rank in range(2)
        },
    )
    assert "zero_to_fp32.py" in program.refusal("pca", "run")
    for step in STEPS:
        (program.folder / f"{step}.gguf").write_bytes(b"GGUF" + bytes(99))
    assert "GGUF" in program.refusal("pca", *program.folder.glob("*.gguf"))


def test_the_dtensors_of_each_rank_are_named_with_their_merger(program):
    import torch.distributed as dist
    from torch.distributed.tensor import DTensor, Shard, init_device_mesh
    from torch.testing._internal.distributed.fake_pg import FakeStore

    for rank in range(2):
        dist.init_process_group("fake", store=FakeStore(), rank=rank, world_size=2)
        mesh = init_device_mesh("cpu", (2,))
        for t in range(3):
            folder = program.folder / f"run/global_step_{t}/actor"
            shard = DTensor.from_local(W[t].chunk(2)[rank].clone(), mesh, [Shard(0)])
            put(folder / f"model_rank_{rank}.pt", {"fc.weight": shard, "inv_freq": SMALL[0]})
            put(folder / f"extra_state_rank_{rank}.pt", {"cpu": torch.get_rng_state()})
        dist.destroy_process_group()
    message = program.refusal("pca", "run")
    assert all(words in message for words in ("DTensor", "model_merger"))


@pytest.mark.parametrize(("depth", "limit"), [(20, None), (70, "limit of 64 levels")])
def test_a_pickle_is_read_up_to_its_limit(program, depth, limit):
    def nested(value):
        for _ in range(depth):
            value = {"k": value}
        return value

    save(program, lambda t: {"{}.pt": nested(W[t])})
    if limit is None:
        notes_of(program, W)
    else:
        assert limit in (message := program.refusal("pca", "run", "--skip-damaged"))
        assert "damaged" not in message


def test_thousands_of_ties_get_few_notes(program):
    rows = walk(5, shape=(1000, 4, 4))[:4]
    for step, row in enumerate(rows):
        own = {f"net.{k}.w": w for k, w in enumerate(row)}
        put(program.folder / f"run/{step}.pt", own | {f"alias.{k}": w for k, w in own.items()})
    assert len(notes_of(program, rows)) < 400


def test_a_result_holds_no_path_above_the_run(program):
    run = program.folder / "private/run"
    for t, step in enumerate(STEPS):
        put(run / f"checkpoint-{step}/model.pt", {"w": W[t]})
    (run / "checkpoint-300/model.pt").write_bytes(b"PK\3\4")
    (run / "trainer_state.json").write_text("{")
    result = program.result("pca", run, "--skip-damaged")
    assert "checkpoint-300/model.pt" in result["warnings"][0]
    assert "trainer_state.json" in " ".join(result["notes"])
    assert not any(b"private" in path.read_bytes() for path in (program.folder / "out").iterdir())
