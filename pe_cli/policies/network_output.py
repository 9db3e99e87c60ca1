"""From a network's output to actions. Exporters often leave this last step out of the graph."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logsumexp, softmax

from pe_cli.data.schema import Space, matching
from pe_cli.policies.available import own_parts
from pe_cli.policies.function import Function
from pe_cli.policies.headings import TOLERANCE
from pe_cli.policies.logged import Logged
from pe_cli.policies.memory import Remembering
from pe_cli.policies.network import Memory, Network
from pe_cli.policies.settings import AS_IT_IS, CONTINUOUS_STEPS, DISCRETE_STEPS
from pe_cli.system.errors import InputError, listed

LOGITS = re.compile(r"logit|log_?prob|action_dist_inputs", re.IGNORECASE)
ACTION_VALUES = re.compile(r"q(_?val(ue)?s?)?", re.IGNORECASE)
RLLIB_OUTPUTS = re.compile(r"output( state_out(s|_\d+))+")
# Observations are multiplied by these, to see whether the graph holds its output within ±1.
EXTREMES = (1e3, -1e3)
PROBE_ROWS = 512
NEARLY_ONE = 0.95
# Logged actions were clipped if this share of them lies exactly at their least or greatest.
CLIPPED_SHARE = 0.005


@dataclass(frozen=True)
class Actor:
    network: Network
    steps: frozenset[str]
    bounds: tuple[np.ndarray, np.ndarray] | None = None
    classes: tuple[str, ...] = ()  # the actions that the output's columns stand for, if it says
    unread: Space | None = None  # the observations, if it does not read which actions are available

    def act(self, parts: dict[str, np.ndarray]) -> Any:
        return self.sample(parts, np.random.default_rng(0))

    def sample(self, parts: dict[str, np.ndarray], rng: np.random.Generator) -> Any:
        return self._actions(self.network.run(own_parts(parts, self.unread), rng), rng)

    def remember(
        self, parts: dict[str, np.ndarray], rng: np.random.Generator, memory: Memory | None
    ) -> tuple[Any, Memory]:
        memory = memory or self.network.new_memory(rng)
        output = self.network.run(own_parts(parts, self.unread), rng, memory=memory)
        return self._actions(output, rng), memory

    def _actions(self, output: Any, rng: np.random.Generator) -> Any:
        steps = self.steps
        if steps - {AS_IT_IS}:
            output = output.astype(np.float64).reshape(len(output), -1)
        if "sigmoid" in steps:
            output = expit(output)
        if "binary" in steps:
            output = np.hstack([1 - output, output])
        if "softmax" in steps:
            output = softmax(output, axis=1)
        if "argmax" in steps:
            output = 1.0 * (output.argmax(axis=1)[:, None] == np.arange(output.shape[1]))
        if steps & {"mean", "gaussian"}:
            output, log_deviations = np.hsplit(output, 2)
            if "gaussian" in steps:
                output = rng.normal(output, np.exp(log_deviations))
        if "tanh" in steps:
            output = np.tanh(output)
        if self.bounds:
            low, high = self.bounds
            output = low + (output + 1) / 2 * (high - low) if "unscale" in steps else output
            output = np.clip(output, low, high)
        return dict(zip(self.classes, output.T, strict=True)) if self.classes else output


def network_policy(name: str, network: Network, logged: Logged) -> Function:
    """The steps are the user's, or else follow from the graph. Where they do not, it is refused."""
    space, actions = logged.episodes.header.observations, logged.actions
    parts = space.by_part(logged.states) if space else {"": logged.states}
    appended = space.available.appended if space and space.available else ()
    unread = space if appended and not network.reads_all(parts, appended) else None
    parts = own_parts(parts, unread)
    if by_column := _by_column(network, logged, unread):
        return Function(name, by_column, actions, space, logged.answers(name), takes_parts=True)
    is_recurrent = network.is_recurrent({part: each[:PROBE_ROWS] for part, each in parts.items()})
    output, by_name = network.run(parts, np.random.default_rng(0)), logged.settings.output_steps()
    steps, in_logged_units = by_name.get(name) or by_name.get(""), False
    if steps:
        _require_fit(network, steps, output, logged)
    elif actions.count:
        steps = _discrete_steps(network, output)
    else:
        steps, in_logged_units = frozenset(), _has_logged_units(network, parts, output, logged)
    actor = Actor(network, steps, unread=unread)
    if steps & {"unscale", "clip"}:
        actor = replace(actor, bounds=logged.bounds("`network_output`"))
    is_scores = actions.count and output.dtype.kind == "f" and output[0].size > 1
    if is_scores and output.shape[1:] == (len(network.classes),):
        actor = replace(actor, classes=network.classes)
    answers = logged.answers(
        name, in_logged_units, "if the environment clips them, pass `network_output='clip'`"
    )
    samples = network.samples or "gaussian" in steps
    if is_recurrent:
        policy = Remembering(name, actor.remember, actions, space, answers, takes_parts=True)
        policy.draws = samples
        return policy
    function = actor.sample if samples else actor.act
    return Function(name, function, actions, space, answers, takes_parts=True)


def _by_column(network: Network, logged: Logged, unread: Space | None) -> Callable | None:
    """For an action in several columns, if the graph has an output named after each."""
    joint = (space := logged.episodes.header.actions) and space.columns
    outputs = [matching(each, network.outputs) for each in joint.names] if joint else [None]
    if network.output or network.samples or not all(outputs):
        return None
    actors = {e: Actor(Network(network.path, e), frozenset(), unread=unread) for e in outputs}
    return lambda parts: {name: actor.act(parts) for name, actor in actors.items()}


def _require_fit(network: Network, steps: frozenset[str], output: Any, logged: Logged) -> None:
    actions, width = logged.actions, output[0].size
    kind, allowed = (
        ("discrete", DISCRETE_STEPS) if actions.count else ("continuous", CONTINUOUS_STEPS)
    )
    if steps == {AS_IT_IS}:
        return
    if not steps <= set(allowed) or len(steps & {"mean", "gaussian"}) > 1:
        raise InputError(
            f"`network_output` {listed(sorted(steps))} does not suit {kind} actions. Choose among "
            f"{listed(allowed)}, or {AS_IT_IS}."
        )
    needed = actions.width * (2 if steps & {"mean", "gaussian"} else 1)
    fits = (width == 1) == ("binary" in steps) if actions.count else width == needed
    if output.dtype.kind != "f" or not fits:
        raise InputError(
            f"The output '{network.output_name}' of {network.path} has {width} {output.dtype} a "
            f"row, which `network_output` {listed(sorted(steps))} cannot use. Drop that, or name "
            f"another output as {network.path.name}:OUTPUT. It has {listed(network.outputs)}."
        )


def _discrete_steps(network: Network, output: np.ndarray) -> frozenset[str]:
    if output.dtype.kind != "f" or output[0].size == 1:
        return frozenset()
    scores, name = output.reshape(len(output), -1).astype(np.float64), network.output_name
    if (scores >= 0).all() and (abs(scores.sum(axis=1) - 1) <= TOLERANCE).all():
        return frozenset()
    are_log_chances = (abs(logsumexp(scores, axis=1)) <= TOLERANCE).all()
    if are_log_chances or LOGITS.search(name) or RLLIB_OUTPUTS.fullmatch(" ".join(network.outputs)):
        return frozenset(["softmax"])
    if ACTION_VALUES.fullmatch(name):
        return frozenset(["argmax"])
    raise InputError(
        f"The output '{name}' of {network.path} holds scores such as "
        f"{np.array2string(scores[0], precision=3, threshold=12)}, which are not probabilities. "
        "Pass `network_output='softmax'` if they are logits from which the policy samples, or "
        "`network_output='argmax'` if it takes the highest, as with Q-values."
    )


def _has_logged_units(
    network: Network, parts: dict[str, np.ndarray], output: np.ndarray, logged: Logged
) -> bool:
    """Whether the graph ends in ±1, as the logs do. It is refused if its units are in doubt."""
    taken, path = logged.taken, network.path
    if output.dtype.kind == "f" and output[0].size == 2 * taken.shape[1]:
        raise InputError(
            f"{path} gives two numbers for each dimension of the action, as RLlib's means and log "
            "standard deviations are. Pass `network_output='gaussian,unscale'` if the policy "
            "samples, or `network_output='mean,unscale'` if not, with `action_low` and "
            "`action_high`. Leave out unscale if it was trained without normalize_actions."
        )
    if output.dtype.kind != "f" or output[0].size != taken.shape[1]:
        return False  # the check of its answers says what is wrong
    output = output.reshape(len(output), -1)
    reach = np.vstack([output, *(_at_extreme(network, parts, each) for each in EXTREMES)])
    reach = reach[np.isfinite(reach).all(axis=1)]
    least, most = taken.min(axis=0), taken.max(axis=0)
    is_declared = np.isfinite([logged.actions.low, logged.actions.high]).all()
    low, high = (logged.actions.low, logged.actions.high) if is_declared else (least, most)
    is_scaled = logged.may_be_scaled or logged.settings.scaled_actions
    # A sigmoid is no tanh, and a constant shows nothing.
    is_share = reach.min() >= 0 and (low >= 0).all() and (high <= 1).all()
    if np.abs(reach).max() <= 1 + 1e-6 and not is_share:
        if is_scaled and np.abs(reach).max() > NEARLY_ONE and not logged.settings.action_low:
            return True
        if logged.settings.action_low:
            low, high = logged.bounds("`action_low`")
        slack = 0 if is_declared or logged.settings.action_low else 1 - NEARLY_ONE
        spans_one = (abs(low + 1) <= slack).all() and (abs(high - 1) <= slack).all()
        if spans_one or (logged.settings.scaled_actions is False and np.abs(taken).max() <= 1):
            return False
        raise InputError(
            f"{path} never leaves ±1, but the actions run from {low} to {high}. stable-baselines3 "
            "leaves the rescaling out of the graphs of SAC, TD3 and DDPG: for those, pass "
            "`network_output='unscale'`, with the environment's `action_low` and `action_high` "
            "unless the logs declare them. If the output is the action itself, pass "
            f"`network_output='{AS_IT_IS}'`."
        )
    piles = [(taken == edge).sum(axis=0) > 1 + CLIPPED_SHARE * len(taken) for edge in (least, most)]
    passes = (piles[0] & (output.min(axis=0) < least)) | (piles[1] & (output.max(axis=0) > most))
    if logged.settings.action_low:
        low, high = logged.bounds("`action_low`")
        passes = (output < low) | (output > high)
    if passes.any() and not is_scaled:
        raise InputError(
            f"{path} gives actions from {output.min(axis=0)} to {output.max(axis=0)}, but the "
            f"logged ones stop at {low} and {high}. stable-baselines3 leaves the clipping out of "
            "the graphs of PPO and A2C: for those, pass `network_output='clip'`, with the "
            "environment's `action_low` and `action_high` unless the logs declare them. If nothing "
            f"clips the actions, pass `network_output='{AS_IT_IS}'`."
        )
    return False


def _at_extreme(network: Network, parts: dict[str, np.ndarray], factor: float) -> np.ndarray:
    """Its output far from the logged states. Ids and labels stay as they are."""
    far = {
        name: part[:PROBE_ROWS] * factor
        if part.dtype.kind == "f" and (part % 1).any()
        else part[:PROBE_ROWS]
        for name, part in parts.items()
    }
    output = network.run(far, np.random.default_rng(0))
    return output.reshape(len(output), -1)
