"""What a policy needs to know of the logs that it is to be valued on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pe_cli.data.actions import ActionSet
from pe_cli.data.episodes import Episodes
from pe_cli.data.policy import distinct_rows, plain_states
from pe_cli.policies.answers import Answers
from pe_cli.policies.available import Keeper
from pe_cli.policies.observation_table import ObservationTable
from pe_cli.policies.settings import PolicySettings
from pe_cli.system.errors import InputError

SAMPLE_ROWS = 20_000
MOST_SAMPLE_ENTRIES = 1 << 22
SETTLING_UNITS = (
    "If the policy gives the environment's units, pass `scaled_actions` with the environment's "
    "`action_low` and `action_high`. If it gives the logs' own units, pass `scaled_actions=False`."
)


@dataclass(frozen=True)
class Logged:
    episodes: Episodes
    settings: PolicySettings
    actions: ActionSet
    states: np.ndarray  # the distinct ones of a sample of rows
    taken: np.ndarray  # the actions of that sample

    @classmethod
    def of(cls, episodes: Episodes, settings: PolicySettings) -> Self:
        actions = ActionSet.of(episodes)
        if actions.count and (settings.action_low or settings.scaled_actions):
            raise InputError(
                f"The actions of {episodes.name} are discrete, so `action_low`, `action_high` and "
                "`scaled_actions` do not apply. Drop them, or pass `action_type='continuous'`."
            )
        is_k_hot = episodes.survey.form.is_binary
        width = episodes.survey.widest_row if is_k_hot else episodes.header.width
        wanted = episodes.sample_rows(
            min(SAMPLE_ROWS, 1 + MOST_SAMPLE_ENTRIES // max(width, 2 * actions.count))
        )
        states, taken, start = [], [], 0
        for chunk in episodes.chunks():
            rows = wanted[slice(*np.searchsorted(wanted, [start, start + chunk.n]))] - start
            start += chunk.n
            if len(rows):
                states.append(plain_states(chunk.states[rows]))
                taken.append(np.asarray(chunk.actions)[rows])
        sample = np.concatenate(states)
        return cls(episodes, settings, actions, sample[distinct_rows(sample)[1]], np.vstack(taken))

    @property
    def numbered_states(self) -> int:
        """The rows that a table needs, if the states are numbered from 0."""
        header = self.episodes.header
        if not header.observations:
            return header.width
        highest, declared = self.episodes.survey.columns.high[0], header.observations.dimensions[0]
        return int(max(highest, declared.high if declared.discrete else 0)) + 1

    @property
    def may_be_scaled(self) -> bool:
        """stable-baselines3's replay buffer holds continuous actions rescaled to ±1. Other logs
        have `dones` too, but not with its `timeouts` or its axis of environments."""
        header = self.episodes.header
        has_environments = any(each.time_axis == 0 for each in header.conventions)
        is_buffer = (
            header.layout == "stable-baselines3" or has_environments or self._has("timeouts")
        )
        return is_buffer and self._looks_scaled

    @property
    def _looks_scaled(self) -> bool:
        spread, is_declared = self.episodes.survey.actions, np.isfinite(self.actions.high).any()
        is_open = (
            self.settings.scaled_actions is None and not self.actions.count and not is_declared
        )
        return is_open and spread.low >= -1 and spread.high <= 1 and self._has("dones")

    def _has(self, array: str) -> bool:
        """In whatever role `key` has given it."""
        columns = self.episodes.header.columns.values()
        return any(name.rpartition("/")[2] == array for names in columns for name in names)

    def bounds(self, purpose: str) -> tuple[np.ndarray, np.ndarray]:
        """Of continuous actions as the environment takes them."""
        settings, width = self.settings, self.actions.width
        if not settings.action_low:
            is_declared = np.isfinite([self.actions.low, self.actions.high]).all()
            if is_declared and not settings.scaled_actions:
                return self.actions.low, self.actions.high
            raise InputError(
                f"{purpose} needs the bounds of the environment's actions. Pass `action_low` and "
                "`action_high`."
            )
        given = [np.array(each) for each in (settings.action_low, settings.action_high)]
        if not {len(each) for each in given} <= {1, width} or (given[0] >= given[1]).any():
            raise InputError(
                f"`action_low` and `action_high` each need one number, or one for each of the "
                f"action's {width} dimensions, and the low ones must be lower."
            )
        return np.resize(given[0], width), np.resize(given[1], width)

    def table(self, name: str) -> ObservationTable:
        return ObservationTable.of(self.episodes.header, self.states.shape[1], f"The policy {name}")

    def answers(self, name: str, in_logged_units: bool = False, advice: str = "clip it") -> Answers:
        """How to read the answers of a policy, which gives the environment's own units unless it is
        known to be `in_logged_units`. `advice` is for an action out of bounds."""
        space, values = (
            self.episodes.header.actions,
            tuple(sorted(self.episodes.survey.action_values)),
        )
        names = tuple(self.episodes.header.columns.get("actions", ()))
        answers = Answers(f"The policy {name}", self.actions, space, values, names, advice)
        answers.keeper = Keeper.of(self.episodes.header.observations, self.actions)
        if in_logged_units:
            return answers
        if self.may_be_scaled:
            raise InputError(
                f"{self.episodes.name} has the arrays of a stable-baselines3 replay buffer, which "
                f"stores actions rescaled to ±1, and the policy {name} may not use those units. "
                + SETTLING_UNITS
            )
        if self._looks_scaled:  # only an answer past ±1 shows that the units differ
            ones = np.ones(self.actions.width)
            answers.actions = replace(self.actions, low=-ones, high=ones)
            answers.advice += (
                f". Or stable-baselines3's replay buffer has rescaled them. {SETTLING_UNITS[:-1]}"
            )
        if self.settings.scaled_actions:
            if (reach := np.abs(self.taken).max()) > 1 + 1e-5:
                raise InputError(
                    f"The actions of {self.episodes.name} reach ±{reach:.4g}, so they are not "
                    "scaled to ±1. Drop `scaled_actions`."
                )
            answers.scaled_from = self.bounds("`scaled_actions`")
        return answers
