"""The model that is saved beside a found policy, to give its values at new states."""

from dataclasses import replace

import numpy as np

from pe_cli.control.search import ActionValues
from pe_cli.data.policy import Policy
from pe_cli.estimators.model import ActionModel, Model
from pe_cli.features.actions import ActionCoding
from pe_cli.models.design_matrix import DesignMatrix
from pe_cli.models.kernels import fit_kernel
from pe_cli.models.lstd import Basis, Equations
from pe_cli.models.nuisances import Nuisances
from pe_cli.models.selection import by_td_errors

CENTERS = 200
LENGTH = 2.0
STATE_RIDGE = 1e-6


def value_model(models: Nuisances, policy: Policy, own: ActionValues | None, status: str) -> Model:
    """The search's `own`, or else LSTDQ on a kernel."""
    actions, schema = models.action_set, models.logs.schema
    if own:
        coding = ActionCoding.separate(actions, np.empty(0), len(own.weights))
        acting = ActionModel(actions, coding, np.zeros(len(own.weights)), own.seen.max(axis=1))
        feature_map, theta, seen = own.feature_map, own.weights.T.ravel(), own.seen.T.ravel()
    else:
        sample = models.sample
        choices = policy.in_chunk(sample.data, np.random.default_rng(models.seed))
        basis = Basis(sample, feature_map := fit_kernel(sample, CENTERS, LENGTH), models.taken)
        theta = by_td_errors(Equations(basis, models.saved_question, choices)).path[-1]
        assert basis.coding
        values, states = (
            basis.at(np.arange(sample.n), choices).times(theta),
            basis.states[: sample.n],
        )
        (gram,) = DesignMatrix.of(states).cross_products(
            [lambda rows: states[rows].astype(float)], np.arange(sample.n)
        )
        gram += STATE_RIDGE * sample.n * np.eye(states.shape[1])
        by_state = np.linalg.solve(gram, states.T @ values)
        acting = ActionModel(actions, basis.coding, by_state, np.ones(len(by_state), bool))
        theta, seen = theta.astype(float), np.ones(len(theta), bool)
    model = Model(theta, None, seen, feature_map, bool(schema.observations), status, schema)
    return replace(model, acting=acting)
