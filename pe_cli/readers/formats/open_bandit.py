"""The tables of the Open Bandit Dataset: a row for each item that was shown, and its click."""

from dataclasses import replace

from pe_cli.data.convention import Convention
from pe_cli.readers.formats import flat
from pe_cli.readers.formats.layout import Layout, Request
from pe_cli.readers.formats.names import BEHAVIOR_ROLES

COLUMNS = ("item_id", "position", "click", "user_feature_0")
PROPENSITIES = ("propensity_score", "action_prob")
OBSERVATION = ("position", "user_feature_*")


def read(request: Request) -> Layout | None:
    root, options = request.root, request.options
    propensity = next(filter(root.find, PROPENSITIES), None)
    if not (root.in_table and propensity and all(map(root.find, COLUMNS))):
        return None
    stated = options.named_keys().keys()
    usual = {
        ("actions",): "actions=item_id",
        ("rewards", "final_reward"): "rewards=click",
        BEHAVIOR_ROLES: f"behavior_probs={propensity}",
    }
    keys = tuple(key for roles, key in usual.items() if not stated & set(roles))
    is_observed = "observations" in stated or request.needs.parts
    obs_keys = options.obs_keys or (None if is_observed else OBSERVATION)
    options = replace(options, key=options.key + keys, obs_keys=obs_keys)
    layout = flat.columns(replace(request, options=options), root, "open bandit")
    if not layout.arrays("episode", "terminals", "timeouts", "dones"):
        layout.convention = Convention(one_step=True, ends="terminal")
    return layout
