"""The tasks. Those with targets also ask what other policies are worth."""

from dataclasses import replace

import numpy as np

from benchmarks.tasks import policies as p
from benchmarks.tasks import sharp_worlds as s
from benchmarks.tasks import worlds as w
from benchmarks.tasks.policies import Greedy, Noisy
from benchmarks.tasks.task import Task

STEADY, DRIFTING, LATE = (
    p.balance(0.03, 0.1, 1, 0.3),
    p.balance(0, 0, 1, 0.5),
    p.balance(0, 0, 1, 0.01),
)
UPRIGHT = p.linear([0.3, 6, 0.6, 1])
TWO_POLES = p.linear([0.08, 0.5, 4.2, 0, 0, 0.16, 0.55, 0.6, 0])
PLANT = w.Plant()
LAKE, BIG_LAKE, TAXI = w.Finite("FrozenLake-v1"), w.Finite("FrozenLake8x8-v1"), w.Finite("Taxi-v4")
CLIFF, SEPSIS = w.Finite("CliffWalkingSlippery-v1"), w.Finite("Sepsis/ICU-Sepsis-v2")


def _by_epsilon(policy: Greedy, *shares: float) -> dict[str, Greedy]:
    return {f"ε = {share}": replace(policy, epsilon=share) for share in shares}


def _varied(policy: Noisy, gain: float, noise: float) -> dict[str, Noisy]:
    return {
        "no noise": replace(policy, noise=0),
        f"gain {gain}": replace(policy, gain=gain, noise=0),
        f"noise {noise}": replace(policy, noise=noise),
    }


def _right(observations: np.ndarray) -> np.ndarray:
    return np.ones(len(observations))


CART, CAR, ACROBOT = Greedy(STEADY, 2, 0.6), Greedy(p.rock, 3, 0.35), Greedy(p.pump, 3, 0.4)
SWING, REGULATOR = Noisy(p.swing_up, 2, 1.0), Noisy(p.regulate(PLANT), 5, 0.5, 0.4)
REACH, POLE, STAND = Noisy(p.reach, 1, 0.1), Noisy(UPRIGHT, 3, 1.0), Noisy(p.stand, 1, 0.3)
PADDLE, POLES = Noisy(p.paddle, 1, 0.5, 0.7), Noisy(TWO_POLES, 1, 0.25)
STIFF = Noisy(p.stiffen, 1, 0.3)
SKATE, DRIVE = Greedy(p.best_in(LAKE, 0.99), 4, 0.4), Greedy(p.best_in(TAXI, 0.99), 6, 0.4)
CLIMB, WALK = Greedy(p.best_in(CLIFF, 0.99), 4, 0.2), Greedy(_right, 2, 0.9)
CART_TARGETS = {
    "steady": Greedy(STEADY, 2),
    "late": Greedy(LATE, 2),
    "ε = 0.8": Greedy(STEADY, 2, 0.8),
}
SEPSIS_TARGETS = {
    "best": p.clinicians(SEPSIS, best=1),
    "half best": p.clinicians(SEPSIS, best=0.5),
    "spread": p.clinicians(SEPSIS, power=0.3),
}
ROAM, DAM = Noisy(s.toward(0.6, 0.6), 1, 0.7, 0.5), Greedy(s.hold_level(60), 4, 0.6)
GOAL_TARGETS = {
    "straight": Noisy(s.toward(0.6, 0.6), 1),
    "to its edge": Noisy(s.toward(0.5, 0.52), 1, 0.1),
    "noise 1.2": Noisy(s.toward(0.6, 0.6), 1, 1.2),
}
DAM_TARGETS = {
    "by price": Greedy(s.hold_level(60, 4), 4),
    "low": Greedy(s.hold_level(28), 4),
    "high": Greedy(s.hold_level(88), 4),
}
ASK, GIVE = Noisy(s.affine(0, 0), 2, 0.7), Noisy(s.affine(0, 0), 1, 0.6)
PRICE_TARGETS = {
    "by taste": Noisy(s.affine(-0.6, 0.6), 2),
    "dear": Noisy(s.affine(0.6, 0), 2),
    "cheap": Noisy(s.affine(-0.7, 0), 2),
}
REBATE_TARGETS = {
    "by doubt": Noisy(s.match_doubt, 1),
    "large": Noisy(s.affine(0.6, 0), 1),
    "small": Noisy(s.affine(-0.7, 0), 1),
}

_TASKS = [
    Task("cart-pole", w.CartPole(), CART, 20_000, 500, 0.99, targets=CART_TARGETS),
    Task("cart-pole drifting", w.CartPole(), Greedy(DRIFTING, 2, 0.3), 20_000, 500, 0.99),
    Task("cart-pole drifting, cut", w.CartPole(), Greedy(DRIFTING, 2, 0.3), 10_000, 100, 0.99),
    Task("cart-pole random, small", w.CartPole(), Greedy(STEADY, 2, 1), 600, 500, 0.99),
    Task(
        "mountain car",
        w.MountainCar(),
        CAR,
        20_000,
        200,
        0.99,
        targets=_by_epsilon(CAR, 0, 0.2, 0.55),
    ),
    Task("pendulum", w.Pendulum(), SWING, 20_000, 200, 0.99, targets=_varied(SWING, 0.6, 2.0)),
    Task("pendulum, horizon", w.Pendulum(), SWING, 20_000, 200, 1.0, 200, _varied(SWING, 0.6, 2.0)),
    Task("pendulum poor, small", w.Pendulum(), replace(SWING, gain=0), 4000, 200, 0.98),
    Task("plant", PLANT, REGULATOR, 20_000, 100, 0.95, targets=_varied(REGULATOR, 0.1, 0.8)),
    Task("corridor", w.Corridor(), WALK, 6000, 200, 0.95, targets=_by_epsilon(WALK, 0.3, 0.6, 1)),
    Task("frozen lake", LAKE, SKATE, 10_000, 100, 0.99, targets=_by_epsilon(SKATE, 0, 0.15, 0.8)),
    Task("taxi random, horizon", TAXI, replace(DRIVE, epsilon=1), 20_000, 200, 1.0, 200),
    Task("ICU-Sepsis", SEPSIS, p.clinicians(SEPSIS), 157_000, 500, 1.0, targets=SEPSIS_TARGETS),
    Task("reacher", w.Mujoco("Reacher-v5"), REACH, 20_000, 50, 0.99),
    Task(
        "reacher, horizon",
        w.Mujoco("Reacher-v5"),
        REACH,
        20_000,
        50,
        1.0,
        50,
        _varied(REACH, 0.1, 0.15),
    ),
    Task(
        "hopper", w.Mujoco("Hopper-v5"), STAND, 20_000, 1000, 0.99, targets=_varied(STAND, 0.3, 0.5)
    ),
    Task(
        "swimmer",
        w.Mujoco("Swimmer-v5"),
        PADDLE,
        20_000,
        200,
        0.97,
        targets=_varied(PADDLE, 0.3, 1.0),
    ),
    Task(
        "walker",
        w.Mujoco("Walker2d-v5"),
        STIFF,
        20_000,
        500,
        0.98,
        targets=_varied(STIFF, 0.3, 0.5),
        rollouts=600,
    ),
    Task("goal", s.Goal(), ROAM, 20_000, 100, 0.96, targets=GOAL_TARGETS),
    Task("prices", s.Prices(), ASK, 20_000, 1, 0.9, targets=PRICE_TARGETS, rollouts=10**6),
]
_HELD_OUT = [
    Task(
        "acrobot",
        w.Acrobot(),
        ACROBOT,
        20_000,
        500,
        0.99,
        targets=_by_epsilon(ACROBOT, 0, 0.2, 0.65),
    ),
    Task("acrobot poor, small", w.Acrobot(), replace(ACROBOT, epsilon=0.7), 4000, 200, 0.99),
    Task("taxi", TAXI, DRIVE, 30_000, 200, 0.99, targets=_by_epsilon(DRIVE, 0, 0.2, 0.55)),
    Task("cliff walk", CLIFF, CLIMB, 20_000, 300, 0.99, targets=_by_epsilon(CLIMB, 0, 0.1, 0.35)),
    Task(
        "frozen lake 8×8, small",
        BIG_LAKE,
        Greedy(p.best_in(BIG_LAKE, 0.99), 4, 0.2),
        2500,
        200,
        0.99,
    ),
    Task(
        "inverted pendulum",
        w.Mujoco("InvertedPendulum-v5"),
        POLE,
        20_000,
        1000,
        0.98,
        targets=_varied(POLE, 0.1, 1.3),
    ),
    Task(
        "double pendulum",
        w.Mujoco("InvertedDoublePendulum-v5"),
        POLES,
        10_000,
        1000,
        0.98,
        rollouts=20_000,
    ),
    Task("upright", s.Upright(), SWING, 20_000, 200, 0.99, targets=_varied(SWING, 0.6, 2.0)),
    Task("reservoir", s.Reservoir(), DAM, 20_000, 100, 0.96, targets=DAM_TARGETS),
    Task("rebates", s.Rebates(), GIVE, 20_000, 1, 0.9, targets=REBATE_TARGETS, rollouts=10**6),
]
TASKS = {
    task.name: task for task in _TASKS + [replace(each, is_held_out=True) for each in _HELD_OUT]
}
