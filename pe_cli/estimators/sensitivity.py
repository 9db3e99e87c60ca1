"""How far a hidden cause of the logged actions could move a value: the marginal sensitivity model.

At each step, the cause may move the odds of the action by up to L either way (Tan, 2006). It may
stay the same all episode, or change. For any q_t that depend on the history and the action, the
value is at most the policy's mean of Z, where Z starts as the return and each step in turn adds

    (1 − μ_t) (L − 1/L) ℓ(Z − q_t),    ℓ(x) = max(τ x, (τ − 1) x),    τ = L / (L + 1)

The best q_t is the τ-quantile of Z. For one step that gives the sharp bound of Dorn and Guo (2023).
For several, each step applies their dual to the result of the one before, which is valid but not
sharp. The quantiles are taken in cells of rows with a like mean and spread of the return, and the
policy's mean by importance sampling. A poor q_t only widens the bound.

Where the weights rest on too few episodes, each step may instead move (L − 1) / (L + 1) of the
probability from the least logged return to the greatest. That is far cruder.
"""

import math
import sys
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pe_cli.data.roster import effective_size
from pe_cli.estimators import calibration
from pe_cli.estimators.answer import Answer
from pe_cli.estimators.estimate import Allowance, Estimate, Influence, Reason
from pe_cli.models.returns import SPENT_DISCOUNT
from pe_cli.models.sample import renumbered
from pe_cli.models.target import Target
from pe_cli.system.once import cached_property

# The work grows as the square of the steps. Beyond these, the bound would be loose anyway.
MOST_STEPS = 30
# A cell has about this many effective episodes, so that its extreme quantiles are not overfitted.
CELL_EPISODES = 150
MOST_MEAN_CELLS = 16
MOST_SPREAD_CELLS = 4
MOST_ROBUSTNESS = 100.0
ROBUSTNESS_TOLERANCE = 0.002
FIRST_LOG_STRENGTH = 0.3


class Quantiles:
    """Weighted quantiles of some values in each of their cells."""

    def __init__(self, values: np.ndarray, weights: np.ndarray, cells: np.ndarray) -> None:
        order = np.argsort(values)
        order = order[
            np.argsort(cells.astype(np.min_scalar_type(cells.max()))[order], kind="stable")
        ]
        self.sorted, self.cumulative = values[order], np.append(0, weights[order].cumsum())
        self.cells, self.edges = cells, np.append(0, np.bincount(cells).cumsum())

    def __call__(self, level: float) -> np.ndarray:
        """For each value, that of its cell."""
        starts, stops = self.edges[:-1], self.edges[1:]
        marks = (1 - level) * self.cumulative[starts] + level * self.cumulative[stops]
        places = np.clip(np.searchsorted(self.cumulative, marks) - 1, starts, stops - 1)
        return self.sorted[places][self.cells]


class Paths(NamedTuple):
    """The episodes that the policy might have run. Arrays by step are (episodes, steps)."""

    weights: np.ndarray  # they add up to 1
    returns: np.ndarray
    freedoms: np.ndarray  # by step: 1 − μ, or 0 once the episode is over
    centers: list[np.ndarray]  # by step: two guesses of the return, before and after the model's
    quantiles: list[Quantiles]  # of the return less each of those
    cells: np.ndarray  # by step

    def shifts(self, strength: float, sign: int) -> np.ndarray:
        """For each episode, Z less its return. With a `sign` of −1, that of the negated return."""
        level, gap = strength / (strength + 1), strength - 1 / strength

        def loss(errors: np.ndarray) -> np.ndarray:
            return errors * (level - (errors < 0))

        returns, weights = sign * self.returns[:, None], self.weights[:, None] * self.freedoms
        guesses = [
            sign * (center + own(0.5 + sign * (level - 0.5)).reshape(center.shape))
            for center, own in zip(self.centers, self.quantiles, strict=True)
        ]
        plain, fitted = (
            np.bincount(self.cells.ravel(), (weights * loss(returns - each)).ravel())
            for each in guesses
        )
        # Each step's map is increasing, so it also takes later quantiles to those of the new Z.
        moved = np.hstack([np.where((plain < fitted)[self.cells], *guesses), returns])
        for step, freedom in enumerate(self.freedoms.T):
            later = moved[:, step + 1 :]
            later += gap * freedom[:, None] * loss(later - moved[:, step, None])
        return moved[:, -1] - returns[:, 0]


class Sensitivity:
    def __init__(self, target: Target, answer: Answer, logged: Answer) -> None:
        self.target, self.models = target, target.models
        self.answer, self.gain = answer, answer - logged

    @cached_property
    def steps(self) -> int | None:
        """The most that count in an episode. None if timeouts leave that open."""
        question, models = self.models.asked, self.models
        if models.returns.open_weights.mean() > SPENT_DISCOUNT:
            return None
        return min(models.logs.survey.longest_episode, question.horizon or sys.maxsize)

    @cached_property
    def span(self) -> float:
        """The sum of an episode's discounts."""
        question = self.models.asked
        span = float(question.span(self.steps))
        return (
            span
            if math.isfinite(span)
            else float(question.span(self.models.logs.survey.longest_episode))
        )

    @cached_property
    def paths(self) -> Paths | None:
        target, ledger, steps = self.target, self.models.rows.ledger, self.steps
        if not steps or steps > MOST_STEPS or target.chances is None or target.row_ratios is None:
            return None
        ends = np.minimum(ledger.lasts, ledger.firsts + steps - 1)
        weights = (ledger.counted * ledger.products(target.row_ratios))[ends]
        effective = effective_size(weights)
        if effective < calibration.LEAST_EFFECTIVE_EPISODES or not self.models.rows.can_learn:
            return None
        self.units = ledger.roster.units[weights > 0]
        return self._paths(weights, steps, effective)

    def _paths(self, weights: np.ndarray, steps: int, effective: float) -> Paths:
        rows, ledger = self.models.rows, self.models.rows.ledger
        kept, ages = np.flatnonzero(weights), np.arange(steps)
        places = ledger.firsts[kept, None] + ages
        is_running = places <= ledger.lasts[kept, None]
        places = np.minimum(places, ledger.lasts[kept, None])
        discounts, weights = self.models.asked.gamma**ages * is_running, weights[kept]
        rewards = discounts * ledger.rewards[places]
        returns, earned = rewards.sum(axis=1), rewards.cumsum(axis=1) - rewards
        freedoms = (1 - np.asarray(rows.propensities)[places]) * is_running
        means, masses = rows.expected_returns[places], weights[:, None] * freedoms

        count = max(1, int(effective / CELL_EPISODES))
        spread_cells = min(MOST_SPREAD_CELLS, int(math.sqrt(count)))
        cells = _split(np.broadcast_to(ages, places.shape), means, masses, count // spread_cells)
        if spread_cells > 1:
            cells = _split(cells, rows.spreads[places], masses, spread_cells)
        centers = [earned, earned + discounts * means]
        quantiles = [
            Quantiles((returns[:, None] - each).ravel(), masses.ravel(), cells.ravel())
            for each in centers
        ]
        return Paths(weights / weights.sum(), returns, freedoms, centers, quantiles, cells)

    def reach(self, strength: float, sign: int) -> float:
        """How much further, on that side, the intervals of the value and of the gain must go."""
        least, most = self.models.return_range
        crude = (strength - 1) / (strength + 1) * self.span * (most - least) if most > least else 0
        if not self.paths:
            return crude
        shifts, weights = self.paths.shifts(strength, sign), self.paths.weights
        mean, own = float(weights @ shifts), self.answer.estimate
        noise = Estimate(own.method, 0, Influence.of(self.units, sign * weights * (mean - shifts)))
        wider = max((each - noise).margin() - each.margin() for each in (own, self.gain.estimate))
        return min(max(mean + wider, 0), crude)

    def allowing(self, strength: float) -> Answer:
        """The answer, with an interval that holds for a hidden cause of up to this strength."""
        bounds = Allowance(Reason.CONFOUNDING, self.reach(strength, -1), self.reach(strength, 1))
        return replace(self.answer, estimate=self.answer.estimate.allowing(bounds))

    def robustness(self) -> float | None:
        """The least strength at which the gain's interval reaches 0. None if it does already."""
        low, high = self.gain.estimate.interval()
        if low <= 0 <= high:
            return None
        room, sign = (low, -1) if low > 0 else (-high, 1)
        # The reach is nearly linear in the logarithm of the strength, so secants converge quickly.
        weak, strong = 0.0, math.log(MOST_ROBUSTNESS)
        before, short, here = 0.0, room, FIRST_LOG_STRENGTH
        while strong - weak > ROBUSTNESS_TOLERANCE * strong + 1e-6:
            left = room - self.reach(math.exp(here), sign)
            if abs(left) < ROBUSTNESS_TOLERANCE * room:
                return math.exp(here)
            weak, strong = (here, strong) if left > 0 else (weak, here)
            step = left * (here - before) / (short - left) if short != left else math.inf
            before, short = here, left
            here = here + step if weak < here + step < strong else (weak + strong) / 2
        return min(math.exp(strong), MOST_ROBUSTNESS)


def _split(cells: np.ndarray, values: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Each cell in up to `count` parts of like weight, by these values. They are numbered anew."""
    count, flat = min(count, MOST_MEAN_CELLS), cells.ravel()
    quantiles = Quantiles(values.ravel(), weights.ravel(), flat)
    parts = sum(values.ravel() > quantiles(part / count) for part in range(1, count))
    return renumbered(flat * count + parts).reshape(cells.shape)
