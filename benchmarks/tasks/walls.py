"""A point on a plane, with a thin wall between it and its goal. The logs go round the wall's end,
and touch it only now and then. Elsewhere the moves are smooth."""

import numpy as np

from benchmarks.yardstick.world import Array, Kind, Policy, Rng, Step, World, epsilon_greedy

GOAL, STRIDE = np.array([0.7, 0.0]), 0.1
COMPASS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])


class Wall(World):
    """The wall stands at x = 0, up to y = `top`. `effect` is what it does to a step that hits."""

    kind, gamma, steps, is_endless = Kind.NOISY, 0.97, 60, True

    def __init__(
        self,
        rng: Rng,
        effect: str = "stops",
        top: float = 0.3,
        noise: float = 0.01,
        is_discrete: bool = False,
        pays_for_nearness: bool = False,
    ) -> None:
        self.effect, self.top, self.noise = effect, top, noise
        self.action_count = len(COMPASS) if is_discrete else None
        self.pays_for_nearness = pays_for_nearness

    def first_shown(self, count: int, rng: Rng) -> Array:
        return rng.normal([-0.6, 0.1], 0.1, (count, 2))

    def step(self, shown: Array, hidden: Array, actions: Array, rng: Rng) -> Step:
        moves = COMPASS[actions] if self.action_count else np.clip(actions, -1, 1)
        after = rng.normal(shown + STRIDE * moves, self.noise)
        hits = (shown[:, 0] * after[:, 0] < 0) & (shown[:, 1] < self.top)
        if self.effect == "stops":
            after[hits] = shown[hits]
        elif self.effect == "deflects":
            after[hits, 0] = 1e-3 * np.sign(shown[hits, 0])
        distance = np.linalg.norm(after - GOAL, axis=1)
        rewards = -distance if self.pays_for_nearness else 1.0 * (distance < 0.2)
        fines = 10 * hits * (self.effect == "fines")
        return Step(after, rewards - fines, ended=hits & (self.effect == "kills"))

    def logger(self, shown: Array, hidden: Array, rng: Rng) -> Array:
        actions = self._towards(_waypoints(shown), shown)
        if self.action_count:
            return epsilon_greedy(actions, self.action_count, 0.5)
        return np.clip(rng.normal(0.6 * actions, 0.8), -1, 1)

    def targets(self) -> dict[str, Policy]:
        return {
            "straight": lambda shown: self._towards(GOAL, shown),
            "round": lambda shown: self._towards(_waypoints(shown), shown),
            "shy": lambda shown: self._towards(np.array([-0.3, 0.5]), shown),
        }

    def _towards(self, places: Array, shown: Array) -> Array:
        if self.action_count:
            return ((places - shown) @ COMPASS.T).argmax(axis=1)
        return np.clip(5 * (places - shown), -1, 1)


def _waypoints(shown: Array) -> Array:
    before = np.where(shown[:, 1:] < 0.4, [-0.1, 0.7], [0.4, 0.55])
    return np.where(shown[:, :1] < 0.1, before, GOAL)
