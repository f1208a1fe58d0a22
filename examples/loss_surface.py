"""Draws the loss surface under a training run. Usage: loss_surface.py PICTURE"""

import copy
import sys

import matplotlib.pyplot as plt
import numpy as np
import torch
from sklearn.datasets import load_digits

import gramscope

images, labels = map(torch.tensor, load_digits(return_X_y=True))
model = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10))
optimizer, states = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9), []


def loss() -> torch.Tensor:
    return torch.nn.functional.cross_entropy(model(images.float() / 16), labels)


for _ in range(100):
    optimizer.zero_grad()
    loss().backward()
    optimizer.step()
    states.append(copy.deepcopy(model.state_dict()))

result = gramscope.pca(states, 2, verdict=False)
xs, ys = (np.linspace(-1.3, 1.3, 20) * abs(scores).max() for scores in result.scores.T)
surface = np.empty((len(ys), len(xs)))
for row, col in np.ndindex(surface.shape):
    model.load_state_dict(result.weights_at(xs[col], ys[row]))
    surface[row, col] = loss().log().item()
plt.contourf(xs, ys, surface, 30)
plt.plot(*result.scores.T, "w.-")
plt.savefig(sys.argv[1])
