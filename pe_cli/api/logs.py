"""The data of one call, with the policies that are to be judged on it."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pe_cli.api.job import Job
from pe_cli.api.settings import RunSettings
from pe_cli.data.actions import ActionSet
from pe_cli.data.episodes import Episodes, PartMapper
from pe_cli.data.part import rows_per_chunk
from pe_cli.data.policy import Policy
from pe_cli.data.survey import MOST_ACTION_IDS, MOST_ACTIONS
from pe_cli.features.base import FeatureMap
from pe_cli.features.spec import Spec
from pe_cli.readers.dataset import Dataset
from pe_cli.readers.formats.roles import Needs
from pe_cli.store.weights import read_model, weights_file
from pe_cli.system.errors import InputError
from pe_cli.system.machine import require_memory

# The policies' modules are imported only by a call that has a policy.
if TYPE_CHECKING:
    from pe_cli.policies.loading import PolicySource


@dataclass(frozen=True)
class Logs:
    """Nothing has been read yet."""

    dataset: Dataset
    sources: list["PolicySource"]
    settings: RunSettings
    needs_actions: bool

    @classmethod
    def of(
        cls,
        data: Any,
        settings: RunSettings,
        policies: dict[str | None, Any],
        with_actions: bool = False,
    ) -> Self:
        """`policies` has their specs, by name if they have one."""
        if settings.features:
            Spec.parse(settings.features)
        sources = [_source(spec, name) for name, spec in policies.items()]
        for name in ("action_low", "scaled_actions", "network_output") if not sources else ():
            if getattr(settings, name) not in (None, ()):
                raise InputError(f"`{name}` applies only with a `policy` to value. Drop it.")
        extras = {name: key for source in sources for name, key in source.columns.items()}
        with_actions |= bool(sources)
        needs = Needs(
            settings.needs_observations,
            with_actions or settings.has_losses,  # who is lost may depend on what was done
            has_policy=with_actions,
            extras=extras,
            horizon=settings.horizon,
            action_type=settings.action_type,
        )
        dataset = Dataset.of(data, settings, needs, absolute=bool(settings.scheduler))
        if any(key.file for key in extras.values()) and len(dataset.sources) > 1:
            raise InputError(
                "A `policy` that is stored row for row fits one data file. Give a function or a "
                "network."
            )
        return cls(dataset, sources, settings, with_actions)

    @property
    def files(self) -> list[Path]:
        """Every file that the call reads."""
        start = [weights_file(self.settings.init)] if isinstance(self.settings.init, Path) else []
        return (
            self.dataset.files + start + [file for source in self.sources for file in source.files]
        )

    def cut_as_before(self, job: Job) -> None:
        """Release 0.2 dropped the last step of an episode that was cut at the horizon. A run that
        is resumed needs the rows that it began with."""
        summary = job.earlier({}).summary if self.settings.horizon else None
        if summary and not any(
            "cut_at_horizon" in each for each in summary.context.data.conventions
        ):
            for source in self.dataset.sources:
                source.forget_horizon()

    def read(self, mapper: PartMapper | None) -> tuple[Episodes, FeatureMap | None, list[Policy]]:
        """With the map that made the file's own features, if it stores one."""
        settings = self.settings
        header, stored_map = self.dataset.header(mapper)
        if not settings.horizon:  # before the rows, which may take minutes
            header.discount(settings.gamma, self.dataset.name)
        if header.actions and settings.action_type:
            actions = replace(header.actions, are_ids=settings.action_type == "discrete")
            header = replace(header, actions=actions)
        episodes = self.dataset.read(header, mapper)
        if self.needs_actions:
            _require_action_type(episodes)
        if not self.sources:
            return episodes, stored_map, []
        from pe_cli.policies.binding import bind

        episodes, policies = bind(self.sources, episodes, settings)
        return episodes, stored_map, policies


def _require_action_type(episodes: Episodes) -> None:
    """Item numbers must not be smoothed over as amounts, nor prices be treated as unrelated."""
    actions, space, survey = ActionSet.of(episodes), episodes.header.actions, episodes.survey
    assert space
    if space.are_ids and not actions.count:
        raise InputError(
            f"Discrete actions are labels or whole numbers, with at most {MOST_ACTION_IDS} "
            f"kinds, unlike those of {episodes.name}. Drop `action_type`."
        )
    observations = episodes.header.observations
    if observations and observations.available and not actions.count:
        raise InputError(
            f"The actions of {episodes.name} are amounts, so none can be marked as available. Make "
            "those columns part of the observation with `obs_keys`, in place of the `key`."
        )
    if space.are_ids is False and space.vocabulary:
        raise InputError(f"The actions of {episodes.name} are words. Drop `action_type`.")
    is_undeclared = space.are_ids is None and actions.width == 1 and actions.low[0] == -math.inf
    if is_undeclared and survey.integral_actions and not actions.count:
        raise InputError(
            f"The actions of {episodes.name} are over {MOST_ACTIONS} different whole numbers. Pass "
            "`action_type='discrete'` if they are ids, such as item numbers, or "
            "`action_type='continuous'` if they are amounts."
        )
    if actions.count > MOST_ACTIONS:
        rows = min(episodes.n, rows_per_chunk(episodes.header.width, episodes.chunk_rows))
        what = f"A policy's choices among {actions.count} actions"
        require_memory(24.0 * rows * actions.count, what, "Group the actions.")


def _source(spec: Any, name: str | None) -> "PolicySource":
    from pe_cli.policies.loading import PolicySource, policy_source

    if not isinstance(spec, str | Path) or not (folder := Path(spec).expanduser()).is_dir():
        return policy_source(spec, name)
    if not weights_file(folder).exists() or not (policy := read_model(folder).policy):
        raise InputError(f"`policy` {spec} is a folder, but not one that pe improve wrote.")
    return PolicySource(name or str(spec), policy, files=(weights_file(folder),))
