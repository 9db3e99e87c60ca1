"""How often the test for history finds a weak one, and how often it finds one that is not there."""

from benchmarks.harness import Bench, heading, read_episodes, row
from benchmarks.yardstick import rollouts
from benchmarks.yardstick.task import draw_world
from pe_cli.data.actions import ActionSet
from pe_cli.models.nuisances import Nuisances
from pe_cli.models.question import Question
from pe_cli.system.threads import computing

FAMILIES = {
    "a weak effect of the past": ("browsing", "strain", "climbing"),
    "none": ("campaign", "clinic", "pricing", "pipeline"),
}
SIZES, SEEDS = (700, 2000, 5000), 10


def measure(bench: Bench) -> None:
    heading("hidden", *(f"{rows} rows" for rows in SIZES))
    for kind, names in FAMILIES.items():
        counts = (
            sum(_finds_history(name, seed, rows) for name in names for seed in range(SEEDS))
            for rows in SIZES
        )
        row(kind, *(f"{count} of {SEEDS * len(names)}" for count in counts))


def _finds_history(family: str, seed: int, rows: int) -> bool:
    world, rng = draw_world(family, seed)
    episodes = read_episodes(rollouts.record(world, rows, rng), with_actions=True)
    question = Question(world.gamma, None if world.is_endless else world.steps)
    with computing(1):
        histories = Nuisances(episodes, question, 0, ActionSet.of(episodes)).histories
        return bool(histories.findings.history)
