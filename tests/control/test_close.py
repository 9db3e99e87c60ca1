"""Close policies share a model's errors, and others do not."""

import numpy as np
import pytest

import pe_cli
from pe_cli.estimators.estimate import Allowance, Estimate, Footprint, Influence, Method, Reason
from pe_cli.generators import generate


def estimate(model, weights, error):
    return Estimate(
        Method.HISTORY,
        0.0,
        Influence.of(np.arange(9), np.zeros(9)),
        footprint=Footprint(model, np.array(weights)),
        allowances=(Allowance(Reason.EXTRAPOLATION, error, error),),
    )


@pytest.mark.parametrize(
    ("other", "left"),
    [
        (estimate("a", [3, 4], 1), 0),
        (estimate("a", [4, 3], 1), 0.4),
        (estimate("a", [3, 4], 1.5), 0.5),
        (estimate("a", [-3, 1], 1), 2),
        (estimate("b", [3, 4], 1), 2),
    ],
)
def test_extrapolation_cancels_as_far_as_footprints_are_alike(other, left):
    assert (estimate("a", [3, 4], 1) - other).interval() == pytest.approx((-left, left))


def test_a_table_that_also_completes_the_logged_returns():
    logs = generate("chain-walk", seed=0, n=1000).datasets
    logs = {name: each for name, each in logs.items() if "features" not in name}
    result = pe_cli.improve(logs, gamma=0.95, holdout=0.3)
    assert result.gain.low < result.gain.estimate < result.gain.high
