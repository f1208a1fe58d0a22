"""How often the finding is right on PyTorch's own optimisers: fed with noise, and learning.

Usage: optimizer_study.py [SEEDS]. It prints a Markdown table, and fails if a limit is missed.
"""

import itertools
import math
import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_digits

import gramscope

STEPS, ROWS, DIMS = 2000, 50, 2000
nn, optim = torch.nn, torch.optim
# Each takes the weights, and whether they decay.
OPTIMIZERS: dict[str, Callable[[Any, bool], Any]] = {
    "SGD": lambda w, decay: optim.SGD(w, 0.05, weight_decay=5e-3 * decay),
    "Momentum": lambda w, decay: optim.SGD(w, 0.05, 0.9, weight_decay=5e-4 * decay),
    "Nesterov": lambda w, decay: optim.SGD(w, 0.05, 0.9, weight_decay=5e-4 * decay, nesterov=True),
    "RMSprop": lambda w, decay: optim.RMSprop(w, 1e-3, weight_decay=1e-3 * decay),
    "Adam": lambda w, decay: optim.Adam(w, 1e-3, weight_decay=1e-3 * decay),
    "AdamW": lambda w, decay: optim.AdamW(w, 1e-3, weight_decay=0.3 * decay),
}
# Of the share of the run that has passed.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda t: 1,
    "cosine": lambda t: min(20 * t + 0.01, (1 + math.cos(math.pi * t)) / 2),
    "linear": lambda t: 1 - t,
    "stepped": lambda t: 0.1 ** int(3 * t),
}
SPACINGS = {
    "even": list(range(STEPS // ROWS, STEPS + 1, STEPS // ROWS)),
    "logarithmic": sorted({round(STEPS ** (k / 60)) for k in range(61)}),
}


def train(
    weights: list[Any], optimizer: Any, schedule: str, steps: int, backward: Callable[[], None]
) -> Iterable[tuple[int, Any]]:
    rates = optim.lr_scheduler.LambdaLR(optimizer, lambda step: SCHEDULES[schedule](step / steps))
    for step in range(1, steps + 1):
        optimizer.zero_grad()
        backward()
        optimizer.step()
        rates.step()
        yield step, weights


def judged(rows: Any, steps: list[int]) -> Any:
    return gramscope.pca(rows, 1, steps=steps, device="cpu", threads=1)


def finding(rows: Any, steps: list[int]) -> str:
    test = judged(rows, steps).long_range
    return "none" if test is None else "decay" if test.decay_explains else test.finding


def fed_runs(
    name: str, schedule: str, decay: bool, seeds: int, signal: Callable[[int], Any]
) -> dict[int, Any]:
    """The weights at each saved step, where a gradient is `signal(step)` plus noise.

    These optimisers treat each weight alone, so one tensor holds several runs.
    """
    weights = (0.05 * torch.randn(seeds, DIMS)).requires_grad_()
    steps = itertools.count()

    def backward() -> None:
        weights.grad = 0.01 * (torch.randn(seeds, DIMS) + signal(next(steps)))

    wanted = set(itertools.chain(*SPACINGS.values()))
    run = train([weights], OPTIMIZERS[name]([weights], decay), schedule, STEPS, backward)
    return {step: weights.detach().clone() for step, _ in run if step in wanted}


def evenly_saved(saved: dict[int, Any]) -> Any:
    return torch.stack([saved[step] for step in SPACINGS["even"]], 1)


def noise_findings(name: str, schedule: str, decay: bool, seeds: int) -> Iterable[str]:
    saved = fed_runs(name, schedule, decay, seeds, lambda step: 0)
    for steps, kind in itertools.product(SPACINGS.values(), (torch.float32, torch.bfloat16)):
        for rows in torch.stack([saved[step] for step in steps], 1).to(kind):
            yield finding(rows, steps)


def circling_findings(name: str, epoch: int, seeds: int) -> Iterable[str]:
    """The gradients of an epoch's batches sum to zero, and come in a fixed order."""
    batches = 3 * torch.randn(epoch, seeds, DIMS)
    batches -= batches.mean(0)
    saved = fed_runs(name, "constant", False, seeds, lambda step: batches[step % epoch])
    return (finding(rows, SPACINGS["even"]) for rows in evenly_saved(saved))


def false_pulls(name: str, schedule: str, seeds: int) -> Iterable[bool]:
    """A constant gradient has no minimum."""
    slope = 0.05 * torch.randn(seeds, DIMS)
    for rows in evenly_saved(fed_runs(name, schedule, False, seeds, lambda step: slope)):
        yield "minimum" in " ".join(judged(rows, SPACINGS["even"]).verdict)


def transformer() -> Any:
    """Over the eight rows of an image."""
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    head = [nn.Flatten(), nn.Linear(128, 10)]
    return nn.Sequential(nn.Unflatten(1, (8, 8)), nn.Linear(8, 16), encoder, *head)


def perceptron() -> Any:
    return nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))


def learning_finding(model: Any, name: str, schedule: str, fixed_order: bool = False) -> str:
    steps = 1000
    images, labels = map(torch.tensor, load_digits(return_X_y=True))
    images = images.float() / 16

    # An epoch of 100 batches is saved five times.
    epoch = itertools.cycle(torch.arange(1600).reshape(100, 16))

    def backward() -> None:
        batch = next(epoch) if fixed_order else torch.randint(len(images), (32,))
        nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()

    weights = list(model.parameters())
    run = train(weights, OPTIMIZERS[name](weights, name == "AdamW"), schedule, steps, backward)
    flat = nn.utils.parameters_to_vector
    saved = {step: flat(weights).detach() for step, _ in run if step % (steps // ROWS) == 0}
    return finding(torch.stack(list(saved.values())), list(saved))


def main(seeds: int) -> bool:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for decay, name, schedule in itertools.product((False, True), OPTIMIZERS, SCHEDULES):
        row = f"Noise through {name}{', with weight decay' * decay}"
        counts[row].update(noise_findings(name, schedule, decay, seeds))
    for name, schedule in itertools.product(OPTIMIZERS, SCHEDULES):
        counts["A perceptron that learns"][learning_finding(perceptron(), name, schedule)] += 1
    for name, schedule in itertools.product(("Adam", "AdamW"), SCHEDULES):
        counts["A transformer that learns"][learning_finding(transformer(), name, schedule)] += 1
    for name, schedule in itertools.product(OPTIMIZERS, ("constant", "linear")):
        found = learning_finding(perceptron(), name, schedule, fixed_order=True)
        counts["A perceptron that learns from batches in a fixed order"][found] += 1
    for name, epoch in itertools.product(OPTIMIZERS, (120, 200, 310)):
        counts["Circling"].update(circling_findings(name, epoch, seeds))
    slopes = itertools.product(OPTIMIZERS, ("linear", "cosine"))
    pulls = [pull for name, schedule in slopes for pull in false_pulls(name, schedule, seeds)]

    kinds = ["directed", "decay", "diffusive", "confined", "too short", "none"]
    print("| Runs | Number | " + " | ".join(kinds) + " |\n" + "|---" * 8 + "|")
    for row, tally in counts.items():
        print(f"| {row} | {tally.total()} | " + " | ".join(str(tally[k]) for k in kinds) + " |")

    def share(word: str, wanted: bool, *findings: str) -> float:
        rows = [c for r, c in counts.items() if word in r and ("decay" in r) == wanted]
        return float(np.sum([c[k] for c in rows for k in findings]) / sum(c.total() for c in rows))

    false_alarms = share("Noise", False, "directed", "decay", "confined")
    unexplained = share("Noise", True, "directed")
    found_learning = share("learns", False, "directed")
    circling = share("Circling", False, "directed", "decay")
    pulled = sum(pulls) / len(pulls)
    print(f"\nFalse alarms without weight decay: {false_alarms:.1%} (at most 5%)")
    print(f"Directed without the note on weight decay: {unexplained:.1%} (at most 5%)")
    print(f"Circling, found directed: {circling:.1%} (at most 5%)")
    print(f"{len(pulls)} drifts under a schedule, pulled to a minimum: {pulled:.1%} (at most 5%)")
    print(f"Networks that learn, found directed: {found_learning:.1%} (all)")
    return max(false_alarms, unexplained, circling, pulled) <= 0.05 and found_learning == 1


if __name__ == "__main__":
    sys.exit(0 if main(int(sys.argv[1]) if sys.argv[1:] else 5) else 1)
