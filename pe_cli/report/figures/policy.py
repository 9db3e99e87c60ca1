"""An improved policy's actions over two dimensions of the state."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.patches import Patch
from scipy.spatial import KDTree

from pe_cli.data.matrices import Dense
from pe_cli.features.kernel import Kernel
from pe_cli.features.onehot import OneHot
from pe_cli.report.figures import Drawing
from pe_cli.report.figures.style import literal, new_figure
from pe_cli.store.weights import read_model
from pe_cli.system.errors import InputError, listed

POINTS, PROBES = 200, 400
MOST_PANELS = 6  # one for each part of a continuous action
UNSEEN = (0.88, 0.88, 0.88)


def draw_policy(run: Path, drawing: Drawing, dims: tuple[str, ...] | None) -> None:
    """The other dimensions are held at the middle of their logged values."""
    model = read_model(run)
    policy, feature_map = model.policy, model.feature_map
    if not policy or not feature_map:
        raise InputError(f"{run} holds no improved policy on observations, so none can be drawn.")
    names, is_table = list(feature_map.names), isinstance(feature_map, OneHot)
    is_whole = np.array([is_table or each.discrete for each in policy.space.dimensions])
    low, high = feature_map.low, feature_map.high
    middle = (low + high) / 2
    if isinstance(feature_map, Kernel):  # an outlier must not squeeze the picture
        low, high = np.clip([low, high], *feature_map.inputs.bounds)
        middle = feature_map.input_center

    def settled(states: np.ndarray) -> np.ndarray:
        return np.where(is_whole, states.round(), states)

    def sway(axis: int) -> float:
        states = np.tile(middle, (PROBES, 1))
        states[:, axis] = np.linspace(low[axis], high[axis], PROBES)
        return float(policy.outputs(settled(states)).std(axis=0).sum())

    shown = _named(dims, names) or sorted(sorted(range(len(names)), key=sway)[-2:])
    margin = 0.5 * (is_whole | (low == high))
    spans = [(low[axis] - margin[axis], high[axis] + margin[axis]) for axis in shown]
    counts = [POINTS] * 2 if len(shown) == 2 else [POINTS * 20]
    steps = [
        first + (last - first) * (np.arange(count) + 0.5) / count
        for (first, last), count in zip(spans, counts, strict=True)
    ]
    grid = np.meshgrid(*steps)
    states = np.tile(middle, (grid[0].size, 1))
    states[:, shown] = np.column_stack([each.ravel() for each in grid])
    pieces = np.array_split(settled(states), 20)
    outputs = np.concatenate([policy.outputs(each) for each in pieces])
    unseen = np.concatenate([model.predict(Dense(each), True).unseen for each in pieces])
    if isinstance(feature_map, Kernel) and len(centers := feature_map.centers) > 1:
        # The centres cover the logged states about as closely as they lie to one another.
        tree = KDTree(centers)
        unseen |= tree.query(feature_map.points(states))[0] > tree.query(centers, 2)[0].max()

    labels = [literal(str(each)) for each in policy.names]
    panels = 1 if policy.actions.count else min(len(labels), MOST_PANELS)
    extent = (*spans[0], *(spans[1] if len(shown) == 2 else (0, 1)))
    style = {"extent": extent, "origin": "lower", "aspect": "auto", "interpolation": "nearest"}
    height = (4.5 if len(shown) == 2 else 2.6) * (1 + (panels - 1) / 2)
    with new_figure(drawing, 7, height) as figure:
        every = figure.subplots(panels, sharex=True, squeeze=False)[:, 0]
        if policy.actions.count:
            colours = _colours(len(labels))
            image = 1 - outputs.max(axis=1, keepdims=True) * (1 - colours[outputs.argmax(axis=1)])
            image[unseen] = UNSEEN
            every[0].imshow(image.reshape(-1, counts[0], 3), **style)
            patches, columns = [Patch(color=each) for each in colours], 1 + len(labels) // 8
            figure.legend(
                patches, labels, title="action", loc="outside right center", ncols=columns
            )
            title = "The likeliest action. Pale is less likely, and grey unseen"
        else:
            shades = colormaps["viridis"].with_extremes(bad=UNSEEN)
            for axes, amounts, label in zip(every, outputs.T, labels, strict=False):
                image = np.where(unseen, np.nan, amounts).reshape(-1, counts[0])
                figure.colorbar(axes.imshow(image, cmap=shades, **style), label=label)
            title = "The action. Grey is unseen"
        every[-1].set_xlabel(literal(names[shown[0]]))
        for axes in every:
            if len(shown) == 2:
                axes.set_ylabel(literal(names[shown[1]]))
            else:
                axes.set_yticks([])
        title += "\nOther dimensions are at their middle" * (len(names) > 2)
        every[0].set_title(title + "\nAt an episode's first step" * policy.has_memory)


def _colours(count: int) -> np.ndarray:
    if count <= 10:
        return colormaps["tab10"](np.arange(count))[:, :3]
    return colormaps["turbo"](np.linspace(0, 1, count))[:, :3]


def _named(dims: tuple[str, ...] | None, names: list[str]) -> list[int]:
    known = {str(axis): axis for axis in range(len(names))} | {
        name: axis for axis, name in enumerate(names)
    }
    if dims and (not set(dims) <= known.keys() or len({known[each] for each in dims}) != 2):
        raise InputError(f"`dims` needs two of these, by name or number from 0: {listed(names)}.")
    return [known[each] for each in dims or ()]
