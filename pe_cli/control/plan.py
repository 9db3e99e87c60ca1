"""Which search suits some logs. It is chosen once, so that every fold runs the same one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pe_cli.control.judge import cautious_value, is_confounded, world_of
from pe_cli.control.one_step import improve_one_step
from pe_cli.control.search import Found, Search
from pe_cli.control.simulated import improve_simulated
from pe_cli.control.smooth import improve_smooth
from pe_cli.control.table import improve_table
from pe_cli.estimators.methods.cross_fitted import is_a_plain_table
from pe_cli.models.nuisances import LEAST_HISTORY_ROWS, Nuisances
from pe_cli.system.errors import InputError

# For LSPI on continuous states.
LEAST_ROWS = 100
MOST_ACTIONS = 100
# A model that judges a fold is fitted to that fold alone, so there are only two. Weights need none.
MODEL_FOLDS = 2
WEIGHT_FOLDS = 5


@dataclass(frozen=True)
class Plan:
    algo: str
    find: Callable[[Nuisances, Search], Found]
    folds: int = MODEL_FOLDS
    least_rows: int = 1
    simulates: bool = False
    runs_given_code: bool = False  # which may keep state, so its searches take turns

    def lack(self, models: Nuisances) -> str | None:
        """Why it cannot learn from these episodes."""
        if (rows := models.episodes.n) < self.least_rows:
            return f"leaves {rows} rows to learn from, and this needs at least {self.least_rows}"
        if not models.episodes.survey.counts["starts"]:
            return "leaves no episode's start to learn from"
        if self.simulates and not (models.histories and models.histories.can_simulate):
            return "has too few steps that go on to learn what follows them"
        return None


def in_simulators(find: Callable[[Nuisances, Search], Found], algo: str) -> Plan:
    return Plan(algo, find, MODEL_FOLDS, LEAST_HISTORY_ROWS, simulates=True)


def plan_for(models: Nuisances, has_memory: bool) -> Plan:
    actions, histories, name = models.action_set, models.histories, models.logs.name
    rows = models.logs.n
    is_one_step = models.logs.is_one_step
    if is_one_step and has_memory:
        raise InputError(f"Each episode of {name} is one step, so there is nothing to remember.")
    simulated = in_simulators(partial(_simulated, has_memory=has_memory), "policy gradient")
    if has_memory or not actions.count:
        return simulated
    is_full_table = models.suits_onehot and not (histories and histories.has_thin_cells)
    if is_confounded(models) or (is_one_step and not is_full_table and rows >= 2 * LEAST_ROWS):
        folds = WEIGHT_FOLDS if is_one_step else MODEL_FOLDS
        return Plan("doubly robust learner", improve_one_step, folds, LEAST_ROWS)
    if models.suits_onehot and (is_one_step or is_a_plain_table(models)):
        return Plan("policy iteration", improve_table, WEIGHT_FOLDS)
    if histories and histories.can_simulate and models.suits_onehot:
        return in_simulators(_with_tables, simulated.algo)
    if histories and histories.suits:
        return simulated
    if models.suits_onehot:
        return Plan("policy iteration", improve_table)
    if actions.count > MOST_ACTIONS:
        raise InputError(
            f"{name} has {actions.count} actions, and with continuous states the most is "
            f"{MOST_ACTIONS}. Group them, or pass `plain`."
        )
    return Plan("lspi", improve_smooth, least_rows=LEAST_ROWS)


def _simulated(models: Nuisances, search: Search, has_memory: bool = False) -> Found:
    return improve_simulated(models, search, world_of(models), has_memory)


def _with_tables(models: Nuisances, search: Search) -> Found:
    """A network tells only so many ids apart, so tables compete too, in the same simulators."""
    world = world_of(models)
    table, network = improve_table(models, search, world), _simulated(models, search)
    is_better = cautious_value(models, world, table.actor) > search[network.name]["score"]
    return table if is_better else network
