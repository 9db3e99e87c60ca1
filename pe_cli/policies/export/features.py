"""A linear policy's scores in a graph, for each kind of feature map."""

import math

import numpy as np

from pe_cli.features.base import FeatureMap, spans
from pe_cli.features.inputs import FURTHEST, LINEAR_REACH, Inputs
from pe_cli.features.kernel import Kernel
from pe_cli.features.onehot import OneHot
from pe_cli.features.smooth import Fourier, Polynomial, Radial
from pe_cli.features.tiles import Tiles
from pe_cli.policies.export.graph import Tensor
from pe_cli.policies.linear import LinearPolicy

# Each shift and factor of SplitMix64's finaliser, which hashes tiles.
MIXING = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


def linear_scores(policy: LinearPolicy, states: Tensor) -> Tensor:
    weights, graph = policy.folded, states.graph
    match own := policy.feature_map:
        case None:
            return states @ weights
        case OneHot():
            strides = np.cumprod([1, *own.sizes[:0:-1]], dtype=float)[::-1, None]
            inside = states.op("Round").clip(own.low, own.high)
            is_inside = (states - inside).op("Abs").across("Max").op("Equal", 0.0)
            return _sparse(is_inside.where((inside - own.low) @ strides, -1.0), weights)
        case Tiles():
            return _sparse(_tiles(own, states), weights)
        case Kernel():
            points = _scaled(own.inputs, states) @ own.metric
            reach = _squared_distances(points, own.centers).op("Sqrt") * (math.sqrt(3) / own.length)
            blocks = [(reach + 1.0) * reach.op("Neg").op("Exp")]
            if own.has_trend:
                blocks = [points, *blocks, points[own.pairs[0]] * points[own.pairs[1]]]
            return graph.hstack(blocks) @ weights[1:] + weights[0]
        case Polynomial():
            return _polynomial(own, _unit(own, states) * 2.0 - 1.0) @ weights
        case Fourier():
            # Not every runtime has a cosine in double precision.
            angles = _unit(own, states) @ (np.pi * own.frequencies.T)
            return angles.astype(np.float32).op("Cos").astype(float) @ weights
        case Radial():
            bumps = _squared_distances(_unit(own, states), own.centers) * (-0.5 / own.sigma**2)
            return bumps.op("Exp") @ weights[:-1] + weights[-1]
    return states @ weights[:-1] + weights[-1]


def _sparse(indices: Tensor, weights: np.ndarray) -> Tensor:
    """The sum of some rows of a table, of which only those that are not zero are stored."""
    used = np.union1d(np.flatnonzero(weights.any(axis=1)), [0]).tolist()
    return indices.astype(np.int64).looked_up(used, list(range(len(used)))).rows_of(weights[used])


def _unit(own: FeatureMap, states: Tensor) -> Tensor:
    return ((states - own.low) / spans(own.low, own.high)).clip(0.0, 1.0)


def _squared_distances(points: Tensor, centers: np.ndarray) -> Tensor:
    squares = points @ (-2 * centers.T) + np.square(centers).sum(axis=1)
    return (squares + (points * points).across("Sum")).op("Max", 0.0)


def _scaled(inputs: Inputs, states: Tensor) -> Tensor:
    offsets = states - inputs.center
    sizes = (offsets * inputs.gain).op("Abs")
    beyond = ((sizes - LINEAR_REACH).op("Max", 0.0) + 1.0).op("Log")
    scaled = offsets.op("Sign") * (sizes.op("Min", LINEAR_REACH) + beyond).op("Min", FURTHEST)
    flags = [
        offsets[[axis]].op("Round").op("Equal", np.arange(float(inputs.levels[axis]))).astype(float)
        for axis in np.flatnonzero(inputs.levels)
    ]
    return states.graph.hstack([scaled[np.flatnonzero(inputs.levels == 0)], *flags])


def _polynomial(own: Polynomial, points: Tensor) -> Tensor:
    legendre = [points * 0.0 + 1.0, points]
    for n in range(1, int(own.degrees.max())):
        legendre.append(
            (points * legendre[n] * (2.0 * n + 1) - legendre[n - 1] * float(n)) / (n + 1.0)
        )
    table, width = points.graph.hstack(legendre), own.degrees.shape[1]
    factors = max(1, int(np.count_nonzero(own.degrees, axis=1).max()))
    axes = np.argsort(own.degrees == 0, axis=1, kind="stable")[:, :factors]
    first, *others = (np.take_along_axis(own.degrees, axes, axis=1) * width + axes).T
    return math.prod((table[each] for each in others), start=table[first])


def _tiles(own: Tiles, states: Tensor) -> Tensor:
    """(m, tilings)"""
    bins = own.bins.astype(float)
    scaled = (states.clip(own.low, own.high) - own.low) * bins / spans(own.low, own.high)
    kind = np.uint64 if own.hash_size else np.int64
    tiles = states.graph.op("Identity", np.arange(len(own.offsets), dtype=kind))
    for axis, size in enumerate(bins):
        cells = (scaled[[axis]] + own.offsets[:, axis]).clip(0.0, size - 1).astype(kind)
        tiles = (_mixed(tiles + kind(1)) if own.hash_size else tiles * kind(size)) + cells
    return _mixed(tiles).op("Mod", kind(own.hash_size)) if own.hash_size else tiles


def _mixed(keys: Tensor) -> Tensor:
    for shift, factor in MIXING:
        shifted = keys.op("BitShift", np.uint64(shift), direction="RIGHT")
        keys = keys.op("BitwiseXor", shifted) * np.uint64(factor)
    return keys
