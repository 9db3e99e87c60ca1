import json
import os
import time
from pathlib import Path

import click

from pe_cli.main import BLAS_THREAD_VARIABLES


@click.command()
@click.argument("names", nargs=-1, required=True)
@click.option("--seeds", default=1, help="How many logs of each.")
@click.option("--first-seed", default=0)
@click.option("--rule", type=int, help="Find rules of this depth.")
@click.option("--memory", is_flag=True)
@click.option("--cache", type=Path, default=".bench-data", help="For logs and true values.")
@click.option("--d3rlpy", metavar="PYTHON", help="Also train IQL and TD3+BC with this Python.")
@click.option("--econml", metavar="PYTHON", help="Also fit EconML's learners with this Python.")
def main(names, seeds, first_seed, rule, memory, cache, d3rlpy, econml):
    """A row for each run of pe improve on these yardstick families or tasks, on one thread."""
    os.environ.update(dict.fromkeys(BLAS_THREAD_VARIABLES, "1"))
    import pe_cli
    from benchmarks.harness import heading, row
    from benchmarks.improving import peers
    from benchmarks.improving.cases import case, is_held_out

    heading(
        *("logs", "seed", "logged", "by hand", "found", "share of that lead", "interval"),
        *("lower bound held", "called real", "CPU s", "policy", "peers"),
    )
    for name in names:
        for seed in range(first_seed, first_seed + seeds):
            own, began = case(name, seed, cache), time.process_time()
            result = pe_cli.improve(own.logs, rule=rule, memory=memory, threads=1, **own.keywords)
            seconds, truth = time.process_time() - began, own.value_of(result.policy)
            others = peers.d3rlpy(own, d3rlpy, cache / "peers", name, seed) if d3rlpy else {}
            others |= peers.econml(own, econml, rule) if econml else {}
            lead = own.by_hand and own.by_hand - own.logged
            low, high = (
                default if each is None else each
                for each, default in ((result.value.low, -1e999), (result.value.high, 1e999))
            )
            row(
                *(name + "†" * is_held_out(name), seed, f"{own.logged:.4g}"),
                *(f"{own.by_hand:.4g}" if lead else "", f"{truth:.4g}"),
                f"{(truth - own.logged) / lead:.0%}" if lead and lead > 0 else "",
                *(f"{low:.4g} to {high:.4g}", low <= truth),
                *(result.record.verdict == "the gain is real", f"{seconds:.0f}"),
                *(result.record.policy, json.dumps(others) if others else ""),
            )


if __name__ == "__main__":
    main()
