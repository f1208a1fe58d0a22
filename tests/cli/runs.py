"""Small runs with known weights, and the files that hold them."""

import numpy as np
import torch
from safetensors.numpy import save_file

STEPS = [100 * (row + 1) for row in range(16)]


def walk(seed, shape=(20, 30), start=None):
    """Small steps from a random start, which is that of the seed `start` if one is given."""
    steps = np.random.default_rng(seed).standard_normal((len(STEPS), *shape))
    origin = np.random.default_rng([1, seed if start is None else start]).standard_normal(shape)
    return torch.tensor(0.05 * origin + 0.002 * steps.cumsum(0), dtype=torch.float32)


def averaged(rows, decay):
    means = [rows[0]]
    for row in rows[1:]:
        means.append(decay * means[-1] + (1 - decay) * row)
    return torch.stack(means)


def flat(*runs):
    return np.hstack([run.flatten(1).numpy() for run in runs])


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".safetensors":
        save_file(content, path)
    else:
        torch.save(content, path)
