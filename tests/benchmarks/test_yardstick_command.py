"""The yardstick's figures, and its command."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.yardstick.peer import doubly_robust
from benchmarks.yardstick.scores import Score, score
from benchmarks.yardstick.task import draw_task
from support import ROOT


def yardstick(*flags):
    folder = Path.cwd()
    command = [sys.executable, "-m", "benchmarks.yardstick", "--rows=1000", "--jobs=1", *flags]
    command += [f"--cache={folder}", f"--records={folder / 'runs.jsonl'}"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def checkout(body):
    package = Path("checkout/pe_cli").absolute()
    package.mkdir(parents=True, exist_ok=True)
    (package / "__init__.py").write_text(f"import os\ndef rank(*_, **__):\n    {body}\n")
    return f"--checkout={package.parent}"


def test_figures_match_a_worked_example():
    def answer(estimate, low, high, status="converged"):
        value = {"estimate": estimate, "low": low, "high": high}
        gain = {key: number - 5 for key, number in value.items()}
        return {"status": status, "value": value, "gain": gain}

    truths = {"a": 10, "b": 8, "c": 0, "logged": 4}
    answers = {
        "b": answer(9, 7.5, 10.5),
        "a": answer(8, 7, 9),
        "c": answer(6, 0, 9, "undetermined"),
    }
    ranked = {"truths": truths, "answers": answers, "cpu_seconds": 3}
    figures = Score(0.3, 0.5, 0.25, 0.8 / 3, 0.5, 0.25, 1 / 3, 0.2, 0, 3)
    assert score([ranked]) == pytest.approx(figures)
    with_failure = score([ranked, {"truths": truths, "failure": "no"}])
    assert with_failure == pytest.approx(figures._replace(undetermined=2 / 3, regret=0.6))


def test_it_scores_pe_and_resumes():
    first, records = yardstick("--family=ward", "--short"), Path("runs.jsonl")
    assert "| ward | hidden | 1 | 0 |" in first.stdout, first.stderr
    kept = records.read_text()
    records.write_text(kept + kept[:30])  # as a kill leaves it
    second = yardstick("--family=ward", "--seeds=2")
    assert "| ward | hidden | 2 | 0 |" in second.stdout, second.stderr
    old, _, new = records.read_text().splitlines()
    assert (old + "\n", json.loads(new)["seed"]) == (kept, 1)
    assert yardstick("--tabulate").stdout == second.stdout
    assert "other code" in yardstick("--family=ward", checkout("pass")).stderr


@pytest.mark.parametrize(
    ("body", "shown"),
    [("raise ValueError('too few')", "ValueError: too few"), ("os._exit(1)", "the process died")],
)
def test_a_failure_is_counted_and_shown(body, shown):
    output = yardstick("--family=ward", "--short", checkout(body)).stdout
    assert "| ward | hidden | 1 | 1 |" in output
    assert f"ward, seed 0, failed: {shown}" in output


def test_a_held_out_family_needs_the_flag():
    assert "only with --held-out" in yardstick("--family=quoting").stderr


def test_the_peer_finds_the_true_values(tmp_path):
    pytest.importorskip("lightgbm")
    task = draw_task("coupons", rows=5000, cache=tmp_path)
    figures = score([{"truths": task.truths, "answers": doubly_robust(task)}])
    assert figures.error < figures.width / 2 < 0.5
    assert figures.best_picked == 1
