"""Trains ResNet-50 for a short run, saves checkpoints, and analyses them with gramscope.

    python examples/resnet50.py /usr/share/datasets/fashion-mnist --out results/resnet50

The paper trained ResNet-50-v2 without batch normalisation on ImageNet, for 150,000 steps with
batches of 1,024. This trains torchvision's ResNet-50 (v1.5, with batch normalisation, 25.6 million
parameters) on the images at hand, and writes down what it used. Each checkpoint takes 102 MB.
Needs torch and torchvision.
"""

import argparse
import gzip
import itertools
import subprocess
from pathlib import Path

import numpy as np
import torch
import torchvision
from torch.utils.data import DataLoader, Dataset, TensorDataset


def read_idx(folder: Path, kind: str) -> torch.Tensor:
    """The largest IDX file of bytes with `kind` in its name."""
    path = max(folder.glob(f"*{kind}?idx*"), key=lambda path: path.stat().st_size)
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
    return torch.tensor(np.frombuffer(data, np.uint8, offset=4 + 4 * len(shape)).reshape(shape))


def open_images(folder: Path, size: int) -> Dataset[tuple[torch.Tensor, ...]]:
    if any(folder.glob("*images?idx*")):
        images = read_idx(folder, "images")[:, None].expand(-1, 3, -1, -1)
        return TensorDataset(images, read_idx(folder, "labels").long())
    transforms = torchvision.transforms
    steps = [transforms.Resize(size), transforms.CenterCrop(size), transforms.PILToTensor()]
    classes: Dataset[tuple[torch.Tensor, ...]] = torchvision.datasets.ImageFolder(
        folder, transforms.Compose(steps)
    )
    return classes


def train(options: argparse.Namespace, checkpoints: Path) -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    loader = DataLoader(open_images(options.images, options.size), options.batch, shuffle=True)
    batches = (batch for _ in itertools.count() for batch in loader if len(batch[0]) > 1)
    model = torchvision.models.resnet50(zero_init_residual=True).to(device)
    optimizer = torch.optim.SGD(model.parameters(), options.rate, options.momentum)
    for step, (images, labels) in enumerate(itertools.islice(batches, options.steps), 1):
        pixels = torch.nn.functional.interpolate(images.to(device) / 127.5 - 1, options.size)
        loss = torch.nn.functional.cross_entropy(model(pixels), labels.to(device))
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        if step % options.every == 0:
            torch.save(model.state_dict(), checkpoints / f"step_{step}.pt")
            print(f"step {step}: loss {loss.item():.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", type=Path, help="IDX files, or a folder of images for each class")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=120)
    parser.add_argument("--every", type=int, default=4, help="steps between checkpoints")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--size", type=int, default=32, help="pixels along an image's side")
    parser.add_argument("--rate", type=float, default=0.01)
    parser.add_argument("--momentum", type=float, default=0.9)
    parser.add_argument("--program", default="gramscope")
    options = parser.parse_args()
    checkpoints = options.out / "checkpoints"
    if checkpoints.exists():
        parser.error(f"{checkpoints} exists already")
    checkpoints.mkdir(parents=True)

    train(options, checkpoints)
    analysis = ["pca", checkpoints, "--per-layer", "--out", options.out / "analysis"]
    subprocess.run([options.program, *analysis], check=True)
    used = (
        f"In place of the paper's 150,000 steps on ImageNet: {options.steps} steps on "
        f"{options.images}, in batches of {options.batch} at {options.size} pixels.\n"
    )
    (options.out / "README.txt").write_text(used)
    print(used, end="")


if __name__ == "__main__":
    main()
