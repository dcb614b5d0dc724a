"""A report's plots, as images that need no other file. Users' names stay outside them."""

import base64
import io

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK = "#1d4e89"
BAND = "#bcd3ee"
TRUTH = "#222222"
POINTS = 600


def rul_curve(rows: pd.DataFrame, max_rul: float) -> str:
    """One life's predicted RUL and interval over its age, and the truth where it is known."""
    every = len(rows) // POINTS + 1
    rows = rows.iloc[::-every]  # backwards, so that the latest row is kept and marked
    axes = _axes("age")
    axes.fill_between(rows["age"], rows["rul_low"], rows["rul_high"], color=BAND, linewidth=0)
    axes.plot(
        rows["age"], rows["rul"], color=INK, linewidth=1.3, marker="o", markersize=4, markevery=[0]
    )
    axes.plot(rows["age"], rows["label"], color=TRUTH, linewidth=1, linestyle="--")
    axes.set_ylim(0, 1.04 * max_rul)
    return _image(axes)


def training_curve(curve: pd.Series, logarithmic: bool) -> str:
    """A logged value over the steps."""
    axes = _axes("step")
    axes.plot(curve.iloc[:: len(curve) // (5 * POINTS) + 1], color=INK, linewidth=0.7)
    if logarithmic and (curve > 0).all():
        axes.set_yscale("log")
    return _image(axes)


def _axes(xlabel: str) -> Axes:
    axes = Figure(figsize=(3.4, 2.1)).add_axes((0.14, 0.2, 0.82, 0.76))
    axes.set_xlabel(xlabel, fontsize=8, labelpad=2)
    axes.tick_params(labelsize=8)
    axes.locator_params(nbins=5)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _image(axes: Axes) -> str:
    assert isinstance(axes.figure, Figure)
    buffer = io.BytesIO()
    axes.figure.savefig(buffer, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
