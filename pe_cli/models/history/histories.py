"""The models of histories for one set of logs. Each is fitted when first needed."""

from typing import TYPE_CHECKING

import numpy as np

from pe_cli.data.policy import Actor, started
from pe_cli.models.first_look import first_look
from pe_cli.models.history.diagnosis import diagnose
from pe_cli.models.history.findings import Findings
from pe_cli.models.history.label_codes import LabelCodes
from pe_cli.models.history.recall import recalling
from pe_cli.models.history.screening import relevant_columns
from pe_cli.models.history.steps import Steps
from pe_cli.models.history.world import World
from pe_cli.models.sample import Sample
from pe_cli.system.once import cached_property, fitting
from pe_cli.system.progress import report

if TYPE_CHECKING:
    from pe_cli.models.nuisances import Nuisances

# Networks learn from up to this many rows, or entries, and from half as many rows of one step.
# All the rows then score them.
LEARNING_ROWS = 400_000
LEARNING_ENTRIES = 1 << 25
# A policy is watched at this many logged states, to see which columns it reads.
PROBE_ROWS = 2000
# One with a memory is watched along runs of this many of them.
PROBE_STEPS = 25
MOST_READ = 16
# A simulator needs this many steps that go on in each fold.
LEAST_FOLD_ROWS = 25
# A kernel on all the columns is blurred if this share of them does not matter.
IRRELEVANT = 0.5
CELL_ROWS = 100


class Histories:
    def __init__(self, models: "Nuisances") -> None:
        self.models, self._worlds = models, dict[tuple, World]()
        parent = (
            models.parent if models.parent and models.parent.question == models.question else None
        )
        self.parent = parent.histories if parent else None
        # The logs that these are a part of. Their findings hold here too.
        self.whole = self.parent if parent and parent.logs.n > models.logs.n else None

    @cached_property
    def sample(self) -> Sample:
        episodes, usual = self.models.episodes, self.models.sample
        rows = LEARNING_ROWS // 2 if episodes.is_one_step else LEARNING_ROWS
        rows = min(rows, LEARNING_ENTRIES // usual.points.shape[1])
        if usual.n <= rows and (usual.n == episodes.n or 2 * usual.n > rows):
            return usual
        return Sample.draw(episodes, rows, self.models.seed)

    @cached_property
    def columns(self) -> np.ndarray:
        """Those that matter to the value of any policy."""
        return self.whole.columns if self.whole else self._screened(self.label_columns)

    @cached_property
    def label_columns(self) -> list[int]:
        """Those of many labels that differ in their rewards, endings or actions."""
        steps = Steps.of(self.sample, self.models.actions).in_folds(self.sample.homes)
        return LabelCodes(steps, range(steps.here.shape[1]), steps.there[:, :0]).columns

    @cached_property
    def findings(self) -> Findings:
        models, sample = self.models, self.sample
        if self.whole:
            return self.whole.findings
        if models.known and (models.known.history or models.known.confounding):
            return models.known
        if plain := first_look(models):
            return plain
        report("testing whether the past matters")
        steps, has_actions = Steps.of(sample, models.actions), bool(models.actions)
        return diagnose(
            steps.in_folds(sample.homes),
            models.question,
            sample.units,
            sample.folds[0],
            self.columns,
            sample.state_ids[: sample.n] if models.is_tabular else None,
            sample.data.behavior if has_actions else None,
        )

    @cached_property
    def can_simulate(self) -> bool:
        """Whether every fold has enough rows for each part of a simulator."""
        sample = (self.whole or self).sample
        going_on = ~sample.data.terminals
        fewest = min(going_on[fold.held].sum() for fold in sample.folds)
        return bool(fewest >= LEAST_FOLD_ROWS or not going_on.any())

    @property
    def is_one_step(self) -> bool:
        return bool(self.sample.data.terminals.all())

    @property
    def has_thin_cells(self) -> bool:
        """Whether a table's usual pair of a state and an action has few rows."""
        sample, actions = self.models.sample, self.models.action_set
        return (sample.state_ids.max() + 1) * actions.count * CELL_ROWS > sample.n

    @cached_property
    def suits(self) -> bool:
        """Whether these models beat those of the present alone. Kernels win on smooth, nearly
        exact dynamics, and counts on a table."""
        if not self.can_simulate or self.findings.history or self.models.is_tabular:
            return self.can_simulate and bool(self.findings.history)
        varying = np.count_nonzero(np.ptp(self.sample.points, axis=0))
        is_blurred = varying - len(self.columns) >= IRRELEVANT * varying
        return bool(self.findings.is_noisy or is_blurred or self.label_columns)

    @cached_property
    def logged_world(self) -> World:
        """The logging policy is part of it."""
        return World(self.sample, None, self.models.question, self.columns, self.findings)

    def world(self, actor: Actor | None = None) -> World:
        """It also simulates the columns that this policy reads."""
        columns = self._simulated_for(actor)
        with fitting(self, key := tuple(columns)):
            if key not in self._worlds:
                actions, question = self.models.actions, self.models.question
                self._worlds[key] = self._inherited(actor, columns) or World(
                    self.sample, actions, question, columns, self.findings
                )
        return self._worlds[key]

    def best_world(self, actor: Actor | None = None) -> World | None:
        """Of either kind, whichever suits the logs. None if they are too few."""
        models = self.models
        if not (self.suits or self.findings.history or models.is_tabular) and models.simulators:
            return models.simulators.world
        return self.world(actor) if self.can_simulate else None

    def _simulated_for(self, actor: Actor | None) -> np.ndarray:
        if self.whole:
            return self.whole._simulated_for(actor)
        read = self._read_by(actor) if actor and not self.is_one_step else []
        return self._screened([*self.columns, *read]) if read else self.columns

    def _inherited(self, actor: Actor | None, columns: np.ndarray) -> World | None:
        """The parent's dynamics, unless other rewards need a column or a memory that they lack."""
        if self.whole:
            return self.whole.world(actor).for_logs(self.sample, False)
        if not (parent := self.parent) or parent.findings.logger_reads_rewards:
            return None
        if not (parent.suits and np.isin(columns, parent._simulated_for(actor)).all()):
            return None
        world = parent.world(actor)
        if self.findings.history:
            needed = recalling(world.steps_of(self.sample), world.question, self.sample.units)
            if not world.encoder.covers(needed):
                return None
        return world.for_logs(self.sample, True)

    def _screened(self, known: list[int]) -> np.ndarray:
        report("finding the columns that matter")
        steps = Steps.of(self.sample, self.models.actions)
        actions = steps.action_coding()(steps.actions)
        found = relevant_columns(steps, actions, self.sample.units, known)
        return np.sort(found) if len(found) else np.zeros(1, int)

    def _read_by(self, actor: Actor) -> list[int]:
        """The other columns whose shuffling changes its choices, most of all first."""
        points, rng = self.sample.points, np.random.default_rng(self.models.seed)
        others = np.setdiff1d(np.arange(points.shape[1]), self.columns)
        if not len(others):
            return []
        steps = PROBE_STEPS if getattr(actor, "has_memory", False) else 1
        firsts = rng.integers(len(points), size=(2, 1, PROBE_ROWS // steps))
        states, donors = points[(firsts + np.arange(steps)[:, None]) % len(points)]
        live = np.arange(states.shape[1])

        def choices(shuffled: np.ndarray) -> np.ndarray:
            mixed, rng = states.copy(), np.random.default_rng(0)
            mixed[..., shuffled] = donors[..., shuffled]
            choose = started(actor, len(live))
            return np.array([choose(each, live, rng) for each in mixed])

        usual = choices(others[:0])

        def change(columns: np.ndarray) -> float:
            return float(np.abs(choices(columns) - usual).sum())

        if not change(others):
            return []
        changes = np.array([change(each) for each in others])
        return others[np.argsort(-changes)[: min(np.count_nonzero(changes), MOST_READ)]].tolist()
