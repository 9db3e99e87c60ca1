"""Continuous states: the policy's mean return in simulators that were learned from the logs.

The simulators are kernel regressions and networks, and the estimate is corrected as in `history`. A
policy that is stored row for row cannot act in them, so a clone of it does.

It assumes that the observation is the state, and that small errors in one step stay small over
many. To check that, a clone of the logging policy is replayed, and must come near the logged value.
A simulator that predicts each step almost exactly is exempt, since its miss is the clone's.
"""

import math
from dataclasses import replace

import numpy as np

from pe_cli.estimators import calibration
from pe_cli.estimators.estimate import Checks, Declined, Estimate, Method, SimulatorCheck
from pe_cli.estimators.methods.history import bounded
from pe_cli.models.nuisances import Nuisances
from pe_cli.models.target import Target


def simulated(target: Target, baseline: Estimate) -> Estimate | Declined | None:
    models = target.models
    if not (target.policy and target.has_kernels and models.simulators):
        return None
    check = simulator_check(models, baseline)
    if not (check and check.passed):
        reason = "it could not reproduce the logged returns"
        return Declined(Method.SIMULATOR, reason, Checks(simulator=check))
    is_exact = check.unexplained < calibration.EXACT_STEPS
    trust = calibration.EXACT_KERNELS if is_exact else calibration.KERNELS
    estimate = bounded(models.simulators.world, target.actor, target, baseline, trust)
    return replace(estimate, method=Method.SIMULATOR, checks=Checks(simulator=check))


def simulator_check(models: Nuisances, logged: Estimate) -> SimulatorCheck | None:
    """None if there are no simulators."""
    if not models.simulators:
        return None
    if (unexplained := models.simulators.unexplained) < calibration.EXACT_STEPS:
        return SimulatorCheck(True, unexplained, None)
    returns = np.asarray(models.replay)
    miss = float(np.median(np.abs(returns.mean(axis=1) - logged.value)))
    noise = 2 * returns.std() / math.sqrt(returns.shape[1]) + logged.interval().width / 2
    is_near = miss <= noise + calibration.FAILED_REPLAY * models.returns.totals.std()
    return SimulatorCheck(bool(is_near), unexplained, miss)
