"""Figures, for which matplotlib is imported on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours, as in the reports.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]


def _figure(panels: int) -> tuple[Figure, Any]:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plot() needs matplotlib: pip install matplotlib") from error
    figure, axes = pyplot.subplots(
        1, panels, figsize=(4.2 * panels, 3.6), layout="constrained", squeeze=False
    )
    for panel in axes[0]:
        panel.set_prop_cycle(color=_COLOURS)
    return figure, axes[0]


def _draw_pair(panel: Any, columns: NDArray[Any], noun: str, **style: Any) -> Any:
    """The second column against the first, or the only one against its row."""
    if columns.shape[1] < 2:
        panel.set(xlabel="Row", ylabel=f"{noun} 1")
        return panel.scatter(np.arange(len(columns)), columns[:, 0], s=8, **style)
    panel.set(xlabel=f"{noun} 1", ylabel=f"{noun} 2")
    return panel.scatter(columns[:, 0], columns[:, 1], s=8, **style)


def components(
    measured: NDArray[Any],
    expected: NDArray[Any],
    label: str,
    scores: NDArray[Any],
    steps: NDArray[Any],
) -> Figure:
    figure, (spectrum, history, plane) = _figure(3)
    spectrum.loglog(np.arange(1, len(measured) + 1), measured, ".", label="measured")
    spectrum.loglog(np.arange(1, len(expected) + 1), expected, "k--", linewidth=1, label=label)
    spectrum.set(xlabel="Component", ylabel="Eigenvalue")
    spectrum.legend()
    time, unit = (steps, "Step") if len(steps) else (np.arange(len(scores)), "Row")
    for number, column in enumerate(scores.T[:5], 1):
        history.plot(time, column, label=str(number))
    history.set(xlabel=unit, ylabel="Score")
    history.legend(title="Component", ncols=5, columnspacing=0.8, handlelength=1)
    figure.colorbar(_draw_pair(plane, scores, "Component", c=time), label=unit)
    return figure


def matrix(entries: NDArray[Any]) -> Figure:
    figure, (panel,) = _figure(1)
    rows, cols = entries.shape
    shown = entries[:: -(-rows // 1000), :: -(-cols // 1000)]
    figure.colorbar(panel.imshow(shown, extent=(0, cols, rows, 0), aspect="auto"), label="Φ")
    panel.set(xlabel="Column", ylabel="Row")
    return figure


def clusters(eigenvalues: NDArray[Any], pair: NDArray[Any], labels: NDArray[Any]) -> Figure:
    figure, (spectrum, plane) = _figure(2)
    leading = eigenvalues[:50]
    spectrum.plot(np.arange(1, len(leading) + 1), leading, ".")
    spectrum.set(xlabel="Rank", ylabel="Eigenvalue")
    _draw_pair(plane, pair, "Eigenvector", c=np.take(_COLOURS, labels, mode="wrap"))
    return figure


def paths(runs: list[NDArray[np.float64]]) -> Figure:
    figure, _ = _figure(1)
    axes = figure.axes[0]
    for number, scores in enumerate(runs):
        colour = _COLOURS[number % len(_COLOURS)]
        second = scores[:, 1] if scores.shape[1] > 1 else np.zeros(len(scores))
        axes.plot(scores[:, 0], second, color=colour, label=f"run {number + 1}")
        axes.plot(scores[0, 0], second[0], "o", color=colour)
    axes.set(xlabel="PC 1", ylabel="PC 2")
    axes.legend()
    return figure
