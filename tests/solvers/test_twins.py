"""Every solver takes the same steps as its twin, on the same rows."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pe_cli import evaluate
from pe_cli.api.logs import Logs
from pe_cli.api.settings import RunSettings
from pe_cli.data.policy import with_choices
from pe_cli.estimators.setup import Setup
from pe_cli.objective.problem import Problem
from pe_cli.solvers.registry import ALGORITHMS
from pe_cli.solvers.sampling import Sampler
from pe_cli.solvers.settings import SolverSettings
from reference import TWINS
from reference.action_values import action_rows
from reference.batch import gains
from reference.objective import Objective
from support import FORMS, SAMPLES, episodes_of, random_data
from worlds import Table

STEPS = {"step": 0.02, "dual_step": 0.03}
TAKING_REG = [name for name, algorithm in ALGORITHMS.items() if "reg" in algorithm.takes]


@pytest.fixture(autouse=True)
def writes_no_files(tmp_path):
    yield
    assert not list(tmp_path.iterdir())


class Recorder(Sampler):
    def __init__(self, order):
        super().__init__(7, order)
        self.drawn, self.uniform = [], []

    def rows(self, n, start, stop):
        self.drawn.append(super().rows(n, start, stop))
        return self.drawn[-1]

    def fractions(self, count):
        self.uniform.append(super().fractions(count))
        return self.uniform[-1]


def assert_twins(
    algo, data, form, lam=0.0, reg=0.0, order="random", epochs=3, inherits=None, **flags
):
    """`form` is how to store `data`, or else pe's own encoding of it."""
    algorithm = ALGORITHMS[algo]
    flags = {name: value for name, value in (STEPS | flags).items() if name in algorithm.takes}
    flags = {name: value for name, value in flags.items() if value is not None}
    if algo == "pdbg" and not reg:  # it takes only one step an epoch
        flags = {"step": 0.5, "dual_step": 0.6}
    dataset = episodes_of(data.arrays(form)) if form in FORMS else form
    settings = {name: value for name, value in flags.items() if name != "epochs"}
    problem, draws = Problem(dataset, data.gamma, lam, reg, data.start), Recorder(order)
    solver = algorithm.load()(problem, SolverSettings(algo, **settings), draws)
    ours, rows = [], []
    while solver.epoch < epochs and not solver.is_exhausted:
        draws.drawn = []
        solver.advance()
        ours.append(problem.expand(solver.theta()))
        # svrg-aa draws one shuffle, and wraps round it.
        shuffled = np.resize(draws.shuffle(problem.n), flags.get("inner", 2 * problem.n))
        rows.append(np.concatenate(draws.drawn) if draws.drawn else shuffled)
    fractions = (fraction for batch in draws.uniform for fraction in batch)
    objective = Objective(data, lam, reg, not algorithm.is_online, inherits)
    theirs = list(TWINS[algo](objective, rows, flags | {"fractions": fractions}))
    assert np.abs(theirs[-1] - objective.start).max() > 1e-6
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-10 * max(1, np.abs(theirs).max()))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_on_policy(algo, form):
    assert_twins(algo, random_data(start=True), form)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_ratios_with_traces_across_episode_ends(algo, form):
    data = random_data(1, off_policy=True, start=True)
    reg = 0.3 * (algo in TAKING_REG)
    assert_twins(algo, data, form, lam=0.7, reg=reg, step=0.004, dual_step=0.006)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_action_values_with_traces(algo):
    logs = Table(states=4, actions=2).logs(12, 9)
    policy = np.array([[1, 0], [0.3, 0.7], [0, 1], [0.5, 0.5]])
    settings = RunSettings.of({"features": "onehot", "lam": 0.8})
    episodes, _, [target] = Logs.of(logs, settings, {None: policy}).read(None)
    setup = Setup.of(with_choices(episodes, target, 0), settings, 0, target)
    data, inherits = action_rows(logs, policy)
    encoded = setup.encode(setup.design(True), setup.training)
    assert_twins(algo, data, encoded, lam=0.8, inherits=inherits)


@pytest.mark.parametrize(("lam", "off_policy"), [(0.9, False), (0.0, True)])
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_traces_or_ratios_alone_on_real_values(algo, lam, off_policy):
    data = random_data(2, off_policy=off_policy, valued=True)
    assert_twins(algo, data, "csr", lam=lam, order="file", step=0.004, dual_step=0.006)


@pytest.mark.parametrize(("lam", "reg"), [(0, 0), (0.6, 0), (0.6, 0.2)])
@pytest.mark.parametrize("form", ["csr", "khot"])
@pytest.mark.parametrize("algo", ["saga", "svrg", "pdbg"])
def test_automatic_steps_by_feature(algo, form, lam, reg, monkeypatch):
    monkeypatch.setattr("pe_cli.solvers.batch.balance.LEAST_UNEVENNESS", 0)
    data, draws = random_data(9, off_policy=True, start=True), Recorder("random")
    problem = Problem(episodes_of(data.arrays(form)), data.gamma, lam, reg, data.start)
    objective = Objective(data, lam, reg, True)
    solver = ALGORITHMS[algo].load()(problem, SolverSettings(algo), draws)
    solver.control.most_cuts = 0
    flags = dict(zip(STEPS, solver.control.steps, strict=True)) | {"gains": solver.gains}
    if form == "csr":  # k-hot rows count a repeated index only roughly
        np.testing.assert_allclose(solver.gains, gains(objective, solver.damping))
    ours, rows = [], []
    for _ in range(3):
        solver.advance()
        ours.append(problem.expand(solver.theta()))
        rows.append(solver.balance.deck[draws.drawn[-1]] if draws.drawn else None)
    if draws.drawn:
        flags["chances"] = np.bincount(solver.balance.deck) / len(solver.balance.deck)
        assert np.ptp(flags["chances"]) > 0.5 / problem.n
    np.testing.assert_allclose(ours, list(TWINS[algo](objective, rows, flags)), atol=1e-10)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shrink", [0.5, 0.97, 1 - 1e-9, 1.0, 1.5])
@pytest.mark.parametrize("algo", ["saga", "svrg", "gtd2"])
def test_step_times_reg_near_one(algo, shrink, form):
    data = random_data(3, n=150, d=40, off_policy=True, start=True)
    assert_twins(algo, data, form, 0.5, shrink * 128, epochs=2, step=1 / 128, dual_step=0.01)


@pytest.mark.parametrize("shrink", [1 - 1e-9, 1 - 1e-3])
@pytest.mark.parametrize("algo", ["saga", "gtd2"])
def test_folds_that_visit_only_touched_entries(algo, shrink):
    """Enough features that a fold walks the recent rows rather than sweeping."""
    data = random_data(3, n=70, d=900, off_policy=True, start=True)
    assert_twins(algo, data, "khot", 0.5, shrink * 128, epochs=2, step=1 / 128, dual_step=0.01)


@pytest.mark.parametrize("dual_step", [None, 0.999, 1.0])
def test_tdrc_dual_step(dual_step):
    data = random_data(4, n=200, d=400, start=True, off_policy=True).scaled(0.1)
    assert_twins("tdrc", data, "csr", lam=0.5, step=0.1, dual_step=dual_step)


@pytest.mark.parametrize("algo", [name for name, each in ALGORITHMS.items() if each.is_online])
def test_decay(algo):
    assert_twins(algo, random_data(5), "khot", order="file", decay=3.0)


@pytest.mark.parametrize("algo", ["svrg", "svrg-aa", "td-svrg"])
@pytest.mark.parametrize("inner", [17, 200])
def test_inner(algo, inner):
    assert_twins(algo, random_data(6), "khot", order="file", inner=inner)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("select", ["greedy", "random"])
@pytest.mark.parametrize("step", [0.003, None])
def test_ilstd_descents(form, select, step):
    assert_twins("ilstd", random_data(7), form, order="file", descents=3, select=select, step=step)


def test_ilstd_with_a_deep_tournament():
    assert_twins("ilstd", random_data(8, n=900, d=1300), "khot", epochs=1, descents=2, step=0.001)


@given(
    algo=st.sampled_from(list(ALGORITHMS)),
    seed=st.integers(0, 10**6),
    n=st.integers(8, 50),
    d=st.integers(6, 35),
    k=st.sampled_from([3, 33]),  # unrolled or not
    lam=st.floats(0.05, 1),
    form=st.sampled_from(FORMS),
)
def test_any_shape(algo, seed, n, d, k, lam, form):
    data, small = random_data(seed, n, d, k, off_policy=True, start=True), (3 / k) ** 2
    reg = 0.3 * (algo in TAKING_REG)
    assert_twins(algo, data, form, lam, reg, epochs=2, step=0.002 * small, dual_step=0.003 * small)


@pytest.mark.parametrize("case", json.loads((SAMPLES / "boyan14.json").read_text()))
def test_tdlearn(case):
    flags = {
        name.replace("lambda", "lam").replace("-", "_"): each
        for name, each in case["flags"].items()
    }
    theta = evaluate(SAMPLES / "boyan14.h5", **flags).theta
    np.testing.assert_allclose(theta, case["theta"], rtol=0, atol=1e-10)
