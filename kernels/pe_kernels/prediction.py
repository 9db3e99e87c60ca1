"""The outputs of a trained network, and draws from the distributions that they describe."""

import math

import numpy as np

from pe_kernels.jit import inline, kernel
from pe_kernels.powers import LOG_2, two_to
from pe_kernels.single import add_product, flat, logistic


@kernel
def run_layers(
    weights: tuple[np.ndarray, ...], inputs: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """`policies.perceptron.forward`, of the first columns of the inputs. `work` is scratch for two
    layers of a block of rows."""
    last, width = len(weights) - 1, len(weights[0]) - 1
    for start in range(0, len(out), work.shape[1]):
        stop = min(start + work.shape[1], len(out))
        given = reads = inputs[start:stop, :width]
        for layer in range(last):
            own, units = weights[layer], work[layer % 2, : stop - start]
            _affine(reads, own, units[:, : own.shape[1]])
            sums = flat(units)
            for at in range(len(sums)):
                sums[at] *= logistic(sums[at])
            reads = units[:, : own.shape[1]]
        _affine(reads, weights[last], out[start:stop])
        if len(weights[last]) > reads.shape[1] + 1:
            add_product(given, weights[last][reads.shape[1] : -1], out[start:stop])


@inline
def _affine(inputs: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    bias = weights[-1]
    for row in range(len(out)):
        for unit in range(len(bias)):
            out[row, unit] = bias[unit]
    add_product(inputs, weights[: inputs.shape[1]], out)


@kernel
def multiply_columns(factors: np.ndarray, inputs: np.ndarray, out: np.ndarray) -> None:
    """out[t, i] = the product of the inputs of row i that factors[t] numbers. −1 pads those."""
    for row in range(len(inputs)):
        for term in range(len(factors)):
            product = np.float32(1)
            for factor in factors[term]:
                if factor >= 0:
                    product *= inputs[row, factor]
            out[term, row] = product


@inline
def _pick(logits: np.ndarray, uniform: float, totals: np.ndarray) -> int:
    top = logits[0]
    for level in range(len(totals)):
        top = max(top, logits[level])
    for level in range(len(totals)):
        totals[level] = two_to(np.float64(logits[level] - top) / LOG_2)
    for level in range(1, len(totals)):
        totals[level] += totals[level - 1]
    picked, wanted = 0, uniform * totals[-1]
    for level in range(len(totals) - 1):
        picked += totals[level] < wanted
    return picked


@kernel
def pick_levels(
    logits: np.ndarray, uniforms: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """A draw from the softmax of each row. `work` has an entry for each level."""
    for row in range(len(out)):
        out[row] = _pick(logits[row], uniforms[row], work)


@kernel
def draw_logistics(
    outputs: np.ndarray, uniforms: np.ndarray, scale_range: float, work: np.ndarray, out: np.ndarray
) -> None:
    """A row of outputs has the components' logits, then their means, and their logarithmic scales.
    `work` has an entry for each component."""
    count = len(work)
    for row in range(len(out)):
        picked = _pick(outputs[row], uniforms[row, 0], work)
        log_scale = min(max(outputs[row, 2 * count + picked], -scale_range), scale_range)
        quantile = min(max(uniforms[row, 1], 1e-9), 1 - 1e-9)
        noise = math.exp(log_scale) * math.log(quantile / (1 - quantile))
        out[row] = outputs[row, count + picked] + noise


@kernel
def logistics_loss(
    outputs: np.ndarray,
    edges: np.ndarray,
    scale_range: float,
    work: np.ndarray,
    losses: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """The negative log-likelihood of each row's interval, and its slopes in the outputs. `work` is
    (2, components) scratch."""
    count, exponents, masses = work.shape[1], work[0], work[1]
    for row in range(len(losses)):
        given, own = outputs[row], slopes[row]
        top, best = -np.inf, -np.inf
        for k in range(count):
            log_scale = given[2 * count + k]
            sharpness = math.exp(-min(max(log_scale, -scale_range), scale_range))
            low = (edges[row, 0] - given[count + k]) * sharpness
            high = (edges[row, 1] - given[count + k]) * sharpness
            low_tail, high_tail = math.exp(-abs(low)), math.exp(-abs(high))
            under = (1.0 if low > 0 else low_tail) / (1 + low_tail)
            over = (1.0 if high < 0 else high_tail) / (1 + high_tail)
            inside = -math.expm1(low - high)
            # The mass, σ(high) − σ(low), is σ(high) σ(−low) (1 − e^(low − high)). Far out in a tail
            # it would underflow, so its exponent is kept apart.
            masses[k] = inside / ((1 + low_tail) * (1 + high_tail))
            exponents[k] = min(high, 0.0) - max(low, 0.0)
            by_scale = high * over - low * under + (high - low) * (1 - inside) / inside
            is_free = abs(log_scale) < scale_range or by_scale * log_scale > 0
            own[count + k], own[2 * count + k] = (over - under) * sharpness, by_scale * is_free
            top, best = max(top, given[k]), max(best, given[k] + exponents[k])
        priors = total = 0.0
        for k in range(count):
            own[k] = math.exp(given[k] - top)
            masses[k] *= math.exp(given[k] + exponents[k] - best)
            priors, total = priors + own[k], total + masses[k]
        losses[row] = top - best + math.log(priors / total)
        for k in range(count):
            posterior = masses[k] / total
            own[k] = own[k] / priors - posterior
            own[count + k] *= posterior
            own[2 * count + k] *= posterior
