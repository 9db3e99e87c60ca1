"""Answers where the logs show part of the state, or far more than matters."""

import numpy as np
import pytest

import pe_cli
from hidden_worlds import Adverts, Clinics, Habit, Loyalty, Shop, Triage, always, never
from pe_cli.estimators.answer import Verdict
from pe_cli.estimators.assessment import Assessor
from pe_cli.estimators.estimate import Method, Reason
from pe_cli.models.history import histories
from worlds import Regulator, Table, target_of


def answer_of(logs, policy, horizon):
    target = target_of(logs, policy, horizon)
    return Assessor(target.models).assess(target)


def assert_near(answer, truth, width):
    low, high = answer.interval()
    assert answer.is_determined
    assert low <= truth <= high
    assert high - low < width


def findings_of(logs, policy=always):
    return target_of(logs, policy, horizon=10).models.histories.findings


@pytest.mark.parametrize("seed", range(4))
def test_nothing_is_found_where_the_observation_is_the_state(seed):
    table, regulator = Table(seed).logs(seed=seed), Regulator().logs(seed=seed)

    for found in findings_of(table), findings_of(regulator, lambda shown: -shown):
        assert not (found.history or found.confounding)


@pytest.mark.parametrize("world", [Habit(), Habit(is_table=False), Habit(delay=7, steps=14)])
def test_a_treat_that_spoils_later_is_not_taken_for_a_gain(world):
    answer = answer_of(world.logs(500), always, world.steps)

    assert answer.checks.findings.history.outcome == "reward"
    assert answer.method is Method.HISTORY
    # A model of the present alone is at least 7 too high.
    assert_near(answer, world.value(always), 3)


def test_a_slow_effect_is_not_shrunk_for_a_policy_that_keeps_its_action_up():
    # It is worth 2.4, and networks alone say 2.5 to 5.2.
    answer = answer_of(Adverts().logs(600), always, 20)

    assert_near(answer, Adverts().value(always), 7)
    # Much of that rests on a trend beyond the logs, which is far more than a tenth of any gain.
    (allowance,) = (e for e in answer.estimate.allowances if e.reason is Reason.EXTRAPOLATION)
    assert allowance.below == allowance.above > 0.2


def test_a_slow_effect_is_noticed_in_short_logs():
    """The test of the whole past alone notices it in two of these."""
    found = [findings_of(Adverts().logs(80, seed)).history for seed in range(6)]

    assert sum(map(bool, found)) >= 5


def test_a_confounder_among_many_labels_is_allowed_for():
    target = target_of(Clinics().logs(600), always, None)

    answer = Assessor(target.models).assess(target)

    assert target.models.histories.label_columns == [0]
    assert not answer.checks.findings.history
    assert_near(answer, target.models.returns.totals.mean(), 2)


def test_a_bid_just_above_the_floor_is_not_blurred_with_those_below():
    rng = np.random.default_rng(0)
    floors = rng.normal(size=(8000, 1))
    bids = floors + rng.normal(size=floors.shape)
    rewards = rng.normal(1.0 * (bids > floors)[:, 0], 2)
    logs = {"observations": floors, "actions": bids, "rewards": rewards, "terminals": rewards < 99}

    assert_near(answer_of(logs | {"gamma": 1.0}, lambda shown: shown + 0.25, None), 1, 0.5)


def test_a_stored_policy_is_valued_by_histories_too():
    target = target_of(Habit().logs(500), always, 10)
    target.policy.can_act = False

    assert_near(Assessor(target.models).assess(target), Habit().value(always), 3)


def test_ratios_alone_get_no_answer_from_a_model_of_the_present():
    logs = Habit(steps=20).logs(200)

    result = pe_cli.evaluate(logs | {"ratios": 2.0 * logs["actions"]}, horizon=20, check=False)

    assert result.status == "undetermined"
    assert "earlier steps matter" in result.message
    assert "earlier steps predict the reward" in str(result)


def test_a_tail_is_completed_from_the_history():
    answer = answer_of(Habit(gamma=0.9).logs(300), None, None)

    assert answer.checks.findings.history
    # The first treat is not yet paid for, and then each step is worth a half.
    assert_near(answer, 1 + 0.5 / (1 - 0.9), 1.5)


def test_past_rewards_join_the_history_if_the_logger_read_them():
    answer = answer_of(Loyalty().logs(1000), always, 6)

    assert answer.checks.findings.logger_reads_rewards
    assert_near(answer, 0, 4)


@pytest.mark.parametrize("steps", [1, 2])
def test_the_answer_rests_on_propensities_where_the_logger_saw_more(steps):
    world = Triage(steps=steps)

    answer = answer_of(world.logs(3000, with_propensities=True), always, None)

    assert answer.checks.findings.confounding
    # The treated are at risk more often, so a model is 0.3 a step too low.
    assert_near(answer, world.value(always), 0.2 * steps)


def test_confounded_logs_that_weights_cannot_answer_are_declined():
    answer = answer_of(Triage(steps=30).logs(100, with_propensities=True), always, None)

    assert answer.verdict is Verdict.CONFOUNDED
    assert "saw something" in answer.advice


def test_propensities_that_vary_harmlessly_are_not_confounding():
    assert not findings_of(Triage(harm=0).logs(3000, with_propensities=True)).confounding


def test_wide_logs_and_a_policy_that_needs_a_positive_price():
    def policy(shown):
        assert (shown[:, 3] > 0).all()
        return shown[:, 0].astype(int)

    assert_near(answer_of(Shop().logs(600), policy, 10), Shop().value(policy), 2.5)


def test_an_action_that_was_never_tried_in_such_states_gets_no_value():
    answer = answer_of(Shop(width=8, least_tried=1).logs(600), always, 10)

    assert answer.verdict is Verdict.UNSUPPORTED


def test_rows_that_no_network_saw_still_narrow_the_interval(monkeypatch):
    monkeypatch.setattr(histories, "LEARNING_ROWS", 4000)
    world = Habit(steps=5)

    few, many = (answer_of(world.logs(count), always, 5) for count in (800, 12_800))

    assert_near(many, world.value(always), few.interval().width)
    errors = [np.linalg.norm(each.estimate.influence.effects) for each in (few, many)]
    assert errors[1] < 0.35 * errors[0]


@pytest.mark.parametrize(
    ("world", "best"), [(Habit(gamma=0.9, steps=20), never), (Triage(), always)]
)
def test_improve_is_not_led_astray(world, best):
    logs = world.logs(8000 // world.steps, with_propensities=world.ends)

    result = pe_cli.improve(logs)

    chances = result.policy.outputs(np.arange(3.0)[:, None])
    assert chances[:, best([0])[0]].mean() > (0.9 if world.ends else 0.45)


def test_confounded_sequences_keep_the_logging_policy_unless_a_change_is_sure():
    """The treatment's small gain is lost in the noise of these weights."""
    logs = [Triage(harm=5, steps=6).logs(100, seed, with_propensities=True) for seed in range(4)]

    results = [pe_cli.improve(each, holdout=0, check=False) for each in logs]

    assert sum(each.record.policy == "a clone of the logging policy" for each in results) >= 3


def test_a_verdict_knows_what_the_training_episodes_showed():
    logs = Triage().logs(400, with_propensities=True)

    result = pe_cli.improve(logs, holdout=0.1)

    assert result.summary["checks"]["findings"]["confounding"]
    assert Method.COUNTED not in [each["method"] for each in result.summary["estimates"]]
