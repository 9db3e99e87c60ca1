"""Tile coding."""

import math
from dataclasses import dataclass
from itertools import count, islice
from typing import ClassVar, Self

import numpy as np

from pe_cli.data.matrices import MOST_FEATURES, KHot
from pe_cli.features.base import FeatureMap, Frame, require_width, spans
from pe_cli.system.errors import InputError
from pe_cli.system.threads import ranges, thread_each

MOST_TILINGS = 1024


@dataclass(frozen=True)
class Tiles(FeatureMap):
    kind: ClassVar[str] = "tiles"
    defaults: ClassVar[dict[str, float]] = {"tilings": 8, "bins": 8, "hash": 0}

    bins: np.ndarray  # (D,)
    offsets: np.ndarray  # (tilings, D), in tiles
    hash_size: int  # 0 for no hashing

    @classmethod
    def build(cls, frame: Frame, settings: dict[str, float]) -> Self:
        tilings, hash_size = int(settings["tilings"]), int(settings["hash"])
        if tilings > MOST_TILINGS:
            raise InputError(f"`features='tiles'` takes at most {MOST_TILINGS} tilings.")
        # Neighbouring ids have nothing in common, so each gets a tile of its own.
        discrete = frame.observed.discrete
        bins = np.where(discrete, frame.high - frame.low + 1, settings["bins"]).astype(np.uint64)
        offsets = asymmetric_offsets(tilings, len(bins)) * ~discrete
        tiles = cls(*frame.head(cls.kind, settings), bins, offsets, hash_size)
        require_width(cls.kind, tiles.width, MOST_FEATURES, "Use fewer bins, or add hash=SIZE.")
        return tiles

    @property
    def width(self) -> int:
        return self.hash_size or len(self.offsets) * math.prod(self.bins.tolist())

    @property
    def row_entries(self) -> int:
        return len(self.offsets)

    def require_consistent(self) -> None:
        shapes = {self.low.shape, self.high.shape, self.bins.shape, self.offsets.shape[1:]}
        if shapes != {(len(self.names),)} or self.bins.min() < 1 or self.hash_size < 0:
            raise ValueError("the fields do not fit together")

    def __call__(self, observations: np.ndarray) -> KHot:
        from pe_kernels.encode import tile_indices

        indices = np.empty((len(observations), self.row_entries), np.uint32)

        def encode(piece: tuple[int, int]) -> None:
            rows = slice(*piece)
            inside = np.clip(observations[rows], self.low, self.high)
            scaled = np.ascontiguousarray(
                self.bins * (inside - self.low) / spans(self.low, self.high)
            )
            tile_indices(scaled, self.offsets, self.bins, self.hash_size, indices[rows])

        thread_each(encode, ranges(len(indices), len(indices) >> 15))
        return KHot(indices, self.width)


def asymmetric_offsets(tilings: int, dimensions: int) -> np.ndarray:
    """Tiling i moves by i × (1, 3, 5, …) / tilings of a tile, wrapped to within half a tile.

    Equal moves would line the tiles' corners up along the diagonal. A multiplier that shares a
    factor with `tilings` is skipped, since it would repeat offsets.
    """
    multipliers = (odd for odd in count(1, 2) if math.gcd(odd, tilings) == 1)
    moves = np.outer(np.arange(tilings), list(islice(multipliers, dimensions))) + tilings // 2
    return (moves % tilings - tilings // 2) / tilings
