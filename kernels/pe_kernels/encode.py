"""Features from observations."""

import numpy as np

from pe_kernels.jit import inline, kernel


@inline
def _mix(key: np.uint64) -> np.uint64:
    """SplitMix64's finaliser. Saved weights depend on it, so it must never change."""
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@kernel
def tile_indices(
    scaled: np.ndarray, offsets: np.ndarray, bins: np.ndarray, hash_size: int, out: np.ndarray
) -> None:
    """out[t, i] = the tile of tiling i that holds row t, hashed if `hash_size` is not 0.

    `scaled` (n, D) is in units of tiles, `offsets` (tilings, D) too, and `bins` is (D,).
    """
    for row in range(scaled.shape[0]):
        for tiling in range(offsets.shape[0]):
            tile = np.uint64(tiling)
            for axis in range(scaled.shape[1]):
                shifted = scaled[row, axis] + offsets[tiling, axis]
                cell = np.uint64(min(max(shifted, 0.0), bins[axis] - 1.0))
                tile = (_mix(tile + np.uint64(1)) if hash_size else tile * bins[axis]) + cell
            out[row, tiling] = _mix(tile) % np.uint64(hash_size) if hash_size else tile
