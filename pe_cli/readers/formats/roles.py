"""Which column plays which role, from names alone."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TypeAlias

from pe_cli.readers.containers.cells import Use
from pe_cli.readers.containers.nodes import Array, Group, Node, natural, plain
from pe_cli.readers.formats.names import (
    BEHAVIOR_ROLES,
    COMPOUND_ROLES,
    DISPLACED_BY,
    FLAG_ROLES,
    HINTS,
    INDEXED,
    NAMES,
    NOT_OBSERVED_ROLES,
    ORDERING_ROLES,
    SPREAD_ROLES,
    USES,
    is_next,
    next_names,
)
from pe_cli.readers.options import (
    ABSENT,
    ANNOTATION_ROLES,
    ROW_ROLES,
    STATE_ROLES,
    Key,
    ReadOptions,
)
from pe_cli.system.errors import InputError, listed

# Nodes by role and part. Most roles have one part, named "".
Found: TypeAlias = dict[tuple[str, str], Node]
Parts: TypeAlias = dict[str, Node]


@dataclass(frozen=True)
class Needs:
    """What the caller will use. Nothing else is read, so nothing else can be refused."""

    observations: bool = False  # even where the file has features
    actions: bool = False  # with their behaviour probabilities, if the file has them
    has_policy: bool = False
    states_only: bool = False
    sequences: bool = False  # with the states alone, still the order of their episodes
    horizon: int | None = None  # no reward counts after this many steps
    action_type: str | None = None  # "discrete" or "continuous", if the user says
    extras: dict[str, Key] = field(default_factory=dict)  # other columns to carry along, by name
    # What a model was trained on: the parts of an observation, and the paths of some roles.
    parts: tuple[str, ...] | None = None
    paths: dict[str, str] = field(default_factory=dict)


def parts_of(found: Found, role: str) -> Parts:
    return {part: node for (own, part), node in found.items() if own == role}


class Roles:
    def __init__(
        self,
        group: Group,
        options: ReadOptions,
        needs: Needs,
        places: Callable[[str], list[Group]],
    ) -> None:
        """`places` gives the groups in which to look for the path of a role's key."""
        self.group, self.options, self.needs, self.places = group, options, needs, places
        self.keys = {role: key for role, key in options.named_keys().items() if role in ROW_ROLES}
        self.keyed = {role: self._keyed(role) for role in self.keys}
        for role, path in needs.paths.items():
            if role not in self.keys and (parts := self._at(role, path, [group])):
                self.keyed[role] = parts
        # An annotation takes no column from another role: an environment may be a cluster too.
        sharing = (*ANNOTATION_ROLES, "available")
        self.taken = _names(*(each for role, each in self.keyed.items() if role not in sharing))
        self.metrics = {name: self._column("metric", name) for name in options.metric_goals()}
        self.unobserved = _names(self.metrics, *map(self._parts, ANNOTATION_ROLES))
        # The parts of the observation that say which actions are available, and those added for it.
        self.available: tuple[str, ...] = ()
        self.appended: tuple[str, ...] = ()
        self.has_features = any(map(self._parts, STATE_ROLES[:2]))

    def found(self) -> Found:
        role, own = self._states()
        states = self._with_available(own)
        chosen = {role: states, "rewards": self._parts("rewards")}
        if self.needs.states_only:
            chosen["actions"] = self._parts("actions") if self.needs.actions else {}
            if self.needs.sequences:
                chosen |= {each: self._parts(each) for each in ORDERING_ROLES}
                self._leave_out_words(chosen, _names(states))
            identifying = ("episode", "step", "date", "time") if self.group.in_table else ()
            nodes = (node for each in identifying for node in self._parts(each).values())
            chosen["identifiers"] = {node.name: node for node in nodes if isinstance(node, Array)}
        else:
            self._require_one_reward(chosen["rewards"])
            chosen[f"next_{role}"] = self._next_states(role, own)
            others = [each for each in NAMES if each not in (*chosen, *STATE_ROLES)]
            chosen |= {each: self._parts(each) for each in others}
            if self.appended and chosen[f"next_{role}"]:
                chosen[f"next_{role}"] = self._with_next_available(chosen, states)
            chosen["metrics"] = self.metrics
            chosen["segments"] = {name: self._column("by", name) for name in self.options.by}
            self._leave_out_unused(chosen, _names(states))
            chosen |= self._suspects(chosen)
            chosen["extras"] = {name: self._extra(name) for name in self.needs.extras}
        found = {
            (role, part): node for role, parts in chosen.items() for part, node in parts.items()
        }
        for (role, _), node in found.items():
            if isinstance(node, Array):
                node.want(self.use(role))
        return found

    def use(self, role: str) -> Use:
        is_written_time = role in ("step", "date", "time") and self.options.time_format
        return Use.NAMES if is_written_time else USES.get(role, Use.AMOUNTS)

    def file_order(self, found: Found, role: str) -> tuple[str, ...] | None:
        """The role's columns as the file lists them, if sorting by name has moved some."""
        appended = self.appended if role == "observations" else ()
        parts = tuple(part for part in parts_of(found, role) if part not in appended)
        key = self.keys.get(role)
        named = (role == "observations" and self.options.obs_keys) or (
            key.path.split(",") if key else ()
        )
        listed_order = (
            tuple(name for name in self.group.names() if name in parts) if parts[1:] else ()
        )
        is_moved = len(listed_order) == len(parts) and listed_order != parts
        return listed_order + appended if is_moved and len(named) < len(parts) else None

    def uncounted_rewards(self, found: Found) -> tuple[str, ...]:
        """A warning, since reward_bonus may be part of the reward as well as an addition to it."""
        reward, used = found.get(("rewards", "")), {node.name for node in found.values()}
        if not (reward and self.group.in_table) or "rewards" in self.keys:
            return ()
        names = (name for name in self.group.names() if re.match("rewards?_", plain(name)))
        if not (others := [name for name in names if name not in used and not is_next(name)]):
            return ()
        return (
            f"Only '{reward.name}' counts as the reward, and not {listed(others, 4)}. If that is "
            f"right, pass `key='rewards={reward.name}'`. If they add up, store their sum.",
        )

    def _states(self) -> tuple[str, Parts]:
        options, needs = self.options, self.needs
        wants_observations = needs.observations or bool(
            options.obs_keys or self.keyed.get("available")
        )
        if (needs.parts is not None or needs.has_policy) and self._parts("observations"):
            wants_observations = True
        roles = [*(role for role in STATE_ROLES if self.keyed.get(role)), *STATE_ROLES]
        for role in ["observations"] if wants_observations else roles:
            parts = self._parts(role)
            if role == "observations" and (wanted := self._wanted_parts(parts)):
                parts = self._chosen_parts(parts, wanted)
            elif role == "observations" and role not in self.keys and "" not in parts:
                parts = {k: node for k, node in parts.items() if node.name not in self.unobserved}
            if parts:
                return role, parts
        if self.has_features:
            raise InputError(
                f"{self.group.file} has no 'observations', which `features`, `low`, `high` and "
                "`policy` need. Drop that, or pass `key='observations=PATH'`."
            )
        if self.group.in_table:
            raise InputError(
                f"{self.group.file}: it is unclear which columns are the observation. Name them "
                f"with `obs_keys`, as in `obs_keys='x,speed_*'`. {self.group.listing()}"
            )
        raise self._missing("observations", ", 'features' or 'feature_indices'")

    def _with_available(self, own: Parts) -> Parts:
        """Models must see what was available, and simulate it, so it joins the observation."""
        parts = {node.name: part for part, node in own.items()}
        nodes = self.keyed.get("available", {}).values()
        added = {self._path(node): node for node in nodes if node.name not in parts}
        self.available = tuple(parts.get(node.name, self._path(node)) for node in nodes)
        self.appended = tuple(added)
        return own | added

    def _with_next_available(self, chosen: dict[str, Parts], states: Parts) -> Parts:
        following = {part: self._following(states[part], [self.group]) for part in self.appended}
        if all(following.values()):
            return chosen["next_observations"] | {k: v for k, v in following.items() if v}
        if self.options.one_step or self.group.name or chosen["episode"]:
            return {}  # the following rows hold whole next states
        raise InputError(
            f"{self.group.file} has next states, but not of {listed(self.appended)}. Add "
            f"next_{self.appended[0]}, or use the following rows with "
            "`key='next_observations=none'`."
        )

    def _path(self, node: Node) -> str:
        return node.name.removeprefix(f"{self.group.name}/")

    def _following(self, node: Node, places: list[Group]) -> Node | None:
        paths = list(next_names(self._path(node), self.group))
        exact = (path for path in paths if self.group.has(path))
        nodes = (place.find(path) for path in (*exact, *paths) for place in places)
        return next(filter(None, nodes), None)

    def _wanted_parts(self, parts: Parts) -> tuple[str, ...] | None:
        trained = self.needs.parts
        is_split = "" not in parts and trained != ("",) and bool(parts or not self.has_features)
        return self.options.obs_keys or (trained if is_split else None)

    def _chosen_parts(self, parts: Parts, patterns: tuple[str, ...]) -> Parts:
        chosen: Parts = {}
        for pattern in patterns:
            prefixes = (f"{plain(pattern)}/", f"_index_{pattern}/")
            matches = (
                {pattern: parts[pattern]}
                if pattern in parts
                else {
                    name: node
                    for name, node in parts.items()
                    if f"{plain(name)}/".startswith(prefixes)
                    or fnmatchcase(plain(name), plain(pattern))
                }
                or _matching(self.group, pattern)
            )
            if not matches:
                known = f"The parts are: {listed(parts, 24)}." if any(parts) else ""
                raise InputError(
                    f"{self.group.file}: no observation part '{pattern}'. Check `obs_keys`. "
                    f"{known or self.group.listing()}"
                )
            chosen |= matches
        return chosen

    def _next_states(self, role: str, states: Parts) -> Parts:
        """They follow the names of the states that were chosen."""
        if f"next_{role}" in self.keyed:
            given = self.keyed[f"next_{role}"]
            if states.keys() <= given.keys():
                return {part: given[part] for part in states}
            return (
                dict(zip(states, given.values(), strict=True))
                if len(given) == len(states)
                else given
            )
        places = self.places(role) if role in self.keys else [self.group]
        following = {part: self._following(node, places) for part, node in states.items()}
        lacking = [states[part].name for part, node in following.items() if node is None]
        if lacking and len(lacking) < len(states):
            raise InputError(
                f"{self.group.file} has next states, but not of {listed(lacking)}. Leave that out "
                f"with `obs_keys`, or use the following rows with `key='next_{role}=none'`."
            )
        return {part: node for part, node in following.items() if node}

    def _parts(self, role: str) -> Parts:
        if role in self.keyed:
            return self.keyed[role]
        if self.keyed.keys() & DISPLACED_BY.get(role, ()):
            return {}
        names = NAMES.get(role, (role,))
        spellings = [each for name in names for each in (f"{name}s", name)]
        if role in COMPOUND_ROLES:  # a column of steps or episodes may well count something else
            spellings = [*names, *(f"{name}s" for name in names)]
        nodes = [
            node for node in map(self.group.find, spellings) if node and node.name not in self.taken
        ]
        if role in FLAG_ROLES:
            return {str(number or ""): node for number, node in enumerate(nodes)}
        if nodes:
            return _leaves(role, nodes[0])
        return self._spread(role, names) if role in SPREAD_ROLES else {}

    def _spread(self, role: str, stems: tuple[str, ...]) -> Parts:
        """Columns such as obs_0 and obs_x. Only observations may have words after the stem."""
        tail = r"(_|\[|\d).*" if role == "observations" else r"[_\[]?\d+\]?"
        for stem in stems:
            pattern = re.compile(f"{stem}s?{tail}")
            names = [
                name
                for name in sorted(self.group.names(), key=natural)
                if pattern.fullmatch(plain(name)) and not is_next(name) and name not in self.taken
            ]
            if role == "observations" and not self.options.obs_keys:
                names = [name for name in names if name not in self.unobserved]
            counted = [name for name in names if re.search(r"\d\]?$", name)]
            is_named = role == "observations" and (self.options.obs_keys or self.needs.parts)
            if counted and len(counted) < len(names) and not is_named:
                raise InputError(
                    f"{self.group.file}: it is unclear which of {listed(names, 24)} are the "
                    "observation. Name them with `obs_keys`."
                )
            if names:
                return {name: self.group.child(name) for name in names}
        return {}

    def _at(self, role: str, path: str, places: list[Group]) -> Parts:
        """A path may also be a list of names with wildcards."""
        for place in places:
            if node := place.find(path):
                return _leaves(role, node)
            matches = [_matching(place, piece.strip(), "next" in role) for piece in path.split(",")]
            if all(matches):
                return {name: node for match in matches for name, node in match.items()}
        return {}

    def _keyed(self, role: str) -> Parts:
        path, places = self.keys[role].path, self.places(role)
        parts, group = self._at(role, path, places), places[0]
        takes_several = role.removeprefix("next_") in (*STATE_ROLES, *SPREAD_ROLES, *COMPOUND_ROLES)
        if len(parts) > 1 and not takes_several and role not in (*FLAG_ROLES, "available"):
            raise InputError(
                f"{group.file}: `key` {role} names {listed(parts)}, but takes one {group.noun}. "
                "Name one, or store the one number that they make together, such as their sum."
            )
        if parts or path.lower() == ABSENT:
            return parts
        raise InputError(f"{group.file}: `key` {role}: no {group.noun} '{path}'. {group.listing()}")

    def _extra(self, name: str) -> Node:
        path, places = self.needs.extras[name].path, self.places(name)
        for node in filter(None, (place.find(path) for place in places)):
            return node
        raise InputError(f"{places[0].file} has no dataset '{path}'. {places[0].listing()}")

    def _column(self, option: str, name: str) -> Node:
        """One that `metric` or `by` names."""
        indexed = re.fullmatch(INDEXED, name) if option == "by" else None
        paths = (name, indexed[1]) if indexed else (name,)
        for node in filter(None, (each.find(path) for path in paths for each in self.places(""))):
            return node
        group = self.group
        raise InputError(f"{group.file}: `{option}`: no {group.noun} '{name}'. {group.listing()}")

    def _require_one_reward(self, rewards: Parts) -> None:
        if not rewards and not self.keyed.get("final_reward"):
            raise self._missing("rewards")
        rival = re.compile(r"rew(ard)?s?(_?\d+)?")
        names = [name for name in self.group.names() if rival.fullmatch(plain(name))]
        names = [name for name in names if self.group.child(name).name not in self.unobserved]
        if len(names) > 1 and not self.keyed.keys() & {"rewards", "final_reward"}:
            raise InputError(
                f"{self.group.file}: each of {listed(names)} could be the reward. Name the right "
                f"one, as in `key='rewards={names[0]}'`. If they all count, store their sum."
            )

    def _leave_out_words(self, chosen: dict[str, Parts], spoken_for: set[str]) -> None:
        """Those that have their everyday meaning here."""
        for role in set(NOT_OBSERVED_ROLES) - self.keys.keys():
            parts = chosen[role].items()
            chosen[role] = {part: node for part, node in parts if node.name not in spoken_for}
        if chosen["step"] or not (chosen["episode"] or self.group.in_table):
            del chosen["date"], chosen["time"]

    def _leave_out_unused(self, chosen: dict[str, Parts], observed: set[str]) -> None:
        self._leave_out_words(chosen, observed | self.unobserved | _names(chosen["segments"]))
        for name in _names(chosen["weights"]) & observed if "weights" not in self.keys else ():
            raise InputError(
                f"{self.group.file}: '{name}' is part of the observation, and is named like a "
                f"sampling weight. If it is one, pass `key='weights={name}'`, and otherwise "
                "`key='weights=none'`."
            )
        if self.options.one_step and _names(chosen["episode"]) == _names(chosen["cluster"]):
            chosen["episode"] = {}  # its ids name the clusters of decisions
        has_target = not chosen["ratios"] and any(
            chosen[r] for r in chosen if r.startswith("target")
        )
        if self.needs.has_policy:  # which takes the place of any that the file has
            for role in ("ratios", "target_probs", "target_log_probs"):
                del chosen[role]
        if not self.needs.actions and not has_target:
            for role in ("actions", *BEHAVIOR_ROLES):
                del chosen[role]

    def _suspects(self, chosen: dict[str, Parts]) -> dict[str, Parts]:
        used = self.taken | _names(*(parts for role, parts in chosen.items() if role != "segments"))
        suspects = {}
        for role, hint in HINTS.items():
            if not chosen[role] and role not in self.keys:
                names = (name for name in self.group.names() if hint.search(plain(name)))
                nodes = (node for node in map(self.group.child, names) if node.name not in used)
                suspects[f"maybe_{role}"] = {node.name: node for node in nodes}
        return suspects

    def _missing(self, role: str, others: str = "") -> InputError:
        group = self.group
        return InputError(
            f"{group.file} has no {group.noun} '{role}'{others}. Add it, or name yours with "
            f"`key='{role}=PATH'`. {group.listing()}"
        )


def _names(*parts: Parts) -> set[str]:
    return {node.name for each in parts for node in each.values()}


def _leaves(role: str, node: Node) -> Parts:
    """Observations and actions may be groups of parts. Any other group is a sparse matrix."""
    if not isinstance(node, Group) or not role.endswith(("observations", "actions", "available")):
        return {"": node}
    return dict(node.leaves())


def _matching(group: Group, pattern: str, with_next: bool = False) -> Parts:
    """The leaves under a name, or under each name that a wildcard matches."""
    if node := group.find(pattern):
        nodes = {node.name.removeprefix(f"{group.name}/"): node}
    else:
        names = (name for name in group.names() if fnmatchcase(plain(name), plain(pattern)))
        kept = sorted((name for name in names if with_next or not is_next(name)), key=natural)
        nodes = {name: group.child(name) for name in kept}
    return {
        part: leaf
        for name, node in nodes.items()
        for part, leaf in (node.leaves(name) if isinstance(node, Group) else [(name, node)])
    }
