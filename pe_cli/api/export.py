"""An improved policy as the bytes of an ONNX file."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pe_cli.results.improvement import ImprovementSummary
from pe_cli.system.errors import InputError, missing_extra

if TYPE_CHECKING:
    from pe_cli.api.result import Result
    from pe_cli.policies.learned import LearnedPolicy


def graph_of(result: "Result", out: Path) -> bytes:
    if not isinstance(summary := result.record, ImprovementSummary):
        raise InputError("Only the result of improving has a policy to export.")
    if not (policy := result.model.policy):
        raise InputError(
            "A tuned controller is your own code, so pe cannot write it as a graph. Give it these "
            f"parameters: {summary.policy}."
        )
    if out.suffix.lower() != ".onnx":
        raise InputError(f"`out` {out} is to be an ONNX graph. End its name with .onnx.")
    try:
        from pe_cli.policies.export.writing import exported
    except ModuleNotFoundError:
        raise missing_extra("Exporting a policy", "onnx", "onnx") from None
    return exported(_summarised(policy, summary))


def _summarised(policy: "LearnedPolicy", summary: ImprovementSummary) -> "LearnedPolicy":
    """A fingerprint of every episode would make the file large, so a few stand for them."""
    from pe_cli.policies.training import Training

    training, data = policy.training, summary.context.data
    if isinstance(training, Training):
        training = training.summarised(summary.context.identity["data"], data.n, data.rewards.mean)
    stand_in = policy.stand_in and _summarised(policy.stand_in, summary)
    return replace(policy, training=training, stand_in=stand_in)
