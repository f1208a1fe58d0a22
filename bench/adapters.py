"""Times PCA of 20 checkpoints of a rank-16 adapter for all linear layers of Llama 2 7B.

    python bench/adapters.py FOLDER [--layers 32] [--program build/bin/gramscope]

The checkpoints take 3.2 GB, and are kept in FOLDER for the next call. The eigenvalues are checked
against NumPy's in float64.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from contestants import BUILD, run
from safetensors import safe_open
from safetensors.numpy import save_file

CHECKPOINTS, RANK, ALPHA = 20, 16, 32
HIDDEN, INNER = 4096, 11008
SHAPES = {f"self_attn.{name}_proj": (HIDDEN, HIDDEN) for name in "qkvo"} | {
    "mlp.gate_proj": (INNER, HIDDEN),
    "mlp.up_proj": (INNER, HIDDEN),
    "mlp.down_proj": (HIDDEN, INNER),
}


def write_run(files: list[Path], modules: dict[str, tuple[int, int]]) -> None:
    rng = np.random.default_rng(0)
    tensors = {}
    for module, (outputs, inputs) in modules.items():
        tensors[f"{module}.lora_A.weight"] = rng.standard_normal((RANK, inputs), np.float32) / 100
        tensors[f"{module}.lora_B.weight"] = np.zeros((outputs, RANK), np.float32)
    config = json.dumps({"peft_type": "LORA", "r": RANK, "lora_alpha": ALPHA})
    for file in files:
        for values in tensors.values():
            values += (rng.random(values.shape, np.float32) - 0.5) / 1000
        file.parent.mkdir(parents=True, exist_ok=True)
        file.with_name("adapter_config.json").write_text(config)
        save_file(tensors, file)


def reference(files: list[Path], modules: list[str]) -> np.ndarray:
    """⟨Bᵢ Aᵢ, Bⱼ Aⱼ⟩ is the sum of the entries of (Bᵢᵀ Bⱼ) ∘ (Aᵢ Aⱼᵀ)."""
    opened: list[Any] = [safe_open(file, "numpy") for file in files]
    gram = np.zeros((CHECKPOINTS, CHECKPOINTS))
    for module in modules:
        a = np.vstack([one.get_tensor(f"{module}.lora_A.weight") for one in opened], dtype="f8")
        b = np.hstack([one.get_tensor(f"{module}.lora_B.weight") for one in opened], dtype="f8")
        gram += np.einsum("ikjl->ij", ((a @ a.T) * (b.T @ b)).reshape(2 * (CHECKPOINTS, RANK)))
    centring = np.eye(CHECKPOINTS) - 1 / CHECKPOINTS
    return (ALPHA / RANK) ** 2 * np.linalg.eigvalsh(centring @ gram @ centring)[:0:-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--program", default=BUILD / "bin/gramscope")
    given = parser.parse_args()
    modules = {
        f"base_model.model.model.layers.{layer}.{name}": shape
        for layer in range(given.layers)
        for name, shape in SHAPES.items()
    }
    folder, out = given.folder / f"lora-{given.layers}", given.folder / "lora-out"
    files = [folder / f"checkpoint-{row}/adapter_model.safetensors" for row in range(CHECKPOINTS)]
    if not files[-1].exists():
        write_run(files, modules)
    words = ("pca", folder, "--device", "cpu", "--out", out, "--force", "--quiet")
    measured = run(given.program, *words)
    error = np.max(np.abs(np.load(out / "eigenvalues.npy") / reference(files, [*modules]) - 1))
    if not error < 1e-8:
        raise SystemExit(f"the eigenvalues are off by {error:.1e}")
    print(f"{measured.seconds:.1f} s, {measured.peak_mib:.0f} MiB, error {error:.0e}")


if __name__ == "__main__":
    main()
