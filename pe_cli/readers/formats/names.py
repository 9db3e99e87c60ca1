"""The names by which tools and people know each role."""

import re
from collections.abc import Iterator

from pe_cli.readers.containers.cells import Use
from pe_cli.readers.containers.nodes import Group, plain
from pe_cli.readers.options import SIGN_ROLES

# Each is known in the singular and the plural, and in any letter case.
NAMES = {
    "observations": ("observation", "obs", "state"),
    "actions": ("action", "act"),
    "rewards": ("reward", "rew"),
    "final_reward": (),
    "terminals": ("terminal", "termination", "terminated", "is_terminal", "is_terminated"),
    "timeouts": (
        *("timeout", "truncation", "truncated", "time_out", "is_truncated"),
        *("timelimit_truncated", "info/timelimit_truncated", "infos/timelimit_truncated"),
    ),
    "dones": ("done", "is_done", "episode_end", "game_over"),
    "not_dones": ("not_done", "discount"),
    "masks": ("mask",),
    "is_first": ("is_first", "episode_start"),
    "resets": ("reset",),
    "is_last": ("is_last",),
    "step_type": ("step_type",),
    "episode": (
        *("episode", "episode_id", "eps_id", "episode_index", "episode_idx", "episode_number"),
        *("trajectory_id", "traj_id"),
    ),
    "step": ("step", "t", "timestep", "time_step", "step_id", "step_index", "frame_index"),
    "date": ("date",),
    "time": ("timestamp", "datetime", "time"),
    "env": ("env_id", "env_index", "env_idx"),
    "valid": ("valid", "filled"),
    "lengths": ("length", "episode_length"),
    "ratios": ("ratios",),
    "target_probs": ("target_prob",),
    "target_log_probs": ("target_log_prob",),
    "behavior_probs": (
        *("behavior_prob", "behaviour_prob", "pscore", "action_prob", "action_probability"),
    ),
    "treatment_probs": (),
    "behavior_log_probs": (
        *("behavior_log_prob", "behaviour_log_prob", "action_logp", "action_log_prob"),
        "infos/action_log_prob",
    ),
    # A plain "weight" may be a patient's or a parcel's.
    "weights": ("sample_weight", "sampling_weight"),
    "cluster": (),
    "censored": (),
}
# Where the layout delimits episodes, these may be stored once for each.
EPISODE_ROLES = ("weights", "cluster", "segments")
# One number of an array's row, as in observations[2].
INDEXED = r"(.+)\[(\d+)\]"
# A role whose columns must all agree, or count together, when there are several.
FLAG_ROLES = ("terminals", "timeouts", "dones", "not_dones", "is_first", "resets")
# These may be spread over columns such as obs_0 and obs_1.
SPREAD_ROLES = ("observations", "actions", *(role for role in NAMES if role.endswith("probs")))
BEHAVIOR_ROLES = ("behavior_probs", "behavior_log_probs", "treatment_probs")
# Several columns may make up one of these together, such as a date and a time of day.
COMPOUND_ROLES = ("env", "episode", "step")
# Words with other uses too. A key for any of the roles beside one displaces it.
DISPLACED_BY = {
    "date": ("step",),
    "time": ("step",),
    "resets": ("is_first",),
    "masks": ("not_dones", "valid"),
    "ratios": ("target_probs", "target_log_probs", *BEHAVIOR_ROLES),
    **dict.fromkeys(("target_probs", "target_log_probs"), ("target_probs", "target_log_probs")),
    **dict.fromkeys(BEHAVIOR_ROLES, BEHAVIOR_ROLES),
}
# A column that the user has made part of the observation plays none of these.
NOT_OBSERVED_ROLES = ("not_dones", "masks", "resets", "valid", "lengths")
ORDERING_ROLES = (*SIGN_ROLES, "masks", "resets", "date", "time")
USES = dict.fromkeys(("episode", "env", "identifiers", "cluster"), Use.NAMES)
USES |= {"actions": Use.CHOICES}
USES |= dict.fromkeys(("observations", "next_observations", "segments"), Use.STATES)
# Words that make a column of another name worth asking about.
HINTS = {
    "terminals": re.compile(r"(^|_)(termina(l|ted|tion)s?|dones?)(_|$)"),
    "timeouts": re.compile(r"(^|_)(trunc(ated|ation)?s?|time(d_|_)?(out|limit)s?)(_|$)"),
    "censored": re.compile(r"^(is_)?(censor(ed|ing)?|lost_to_follow_?up)$"),
}


def is_next(name: str) -> bool:
    return "next" in plain(name).split("_")


def next_names(path: str, group: Group) -> Iterator[str]:
    """next_obs_0, obs_next_0 and obs_0_next. Another word for obs will do, unless it is in use."""
    # The letter case is kept, so that V and v each find their own.
    words = re.split(r"(?=[_/\[])|(?<=[A-Za-z])(?=\d)", re.sub(r"[\s.-]+", "_", path.strip()))
    spellings = [each for name in NAMES["observations"] for each in (f"{name}s", name)]
    others = [each for each in spellings if words[0].lower() in spellings and not group.find(each)]
    for first in (words[0], *others):
        yield "".join(("next_", first, *words[1:]))
        yield "".join(("next", first, *words[1:]))
        for place in range(1, len(words) + 1):
            yield "".join((first, *words[1:place], "_next", *words[place:]))
    if words[0].lower() in spellings:
        yield "".join(("new_", *words))  # as RLlib has it
    head, slash, tail = path.rpartition("/")
    if slash:
        yield f"{head}/next_{tail}"
