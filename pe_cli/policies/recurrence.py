"""Which inputs of an ONNX graph are its memory, and which outputs feed them at the next step."""

import re
from typing import Any

# As in h_in and h_out, state_in_0 and state_out_0, hidden and new_hidden, or h0 and hn.
DIRECTIONS = re.compile(r"(in|out)(put)?s?|new|next|prev(ious)?|old|last|init(ial)?|updated")
STATE_WORDS = re.compile(r"h|c|[hc]x|state|hidden|cell|memory|carry|recurrent|rnn|lstm|gru")


def memory_pairs(spare: list[Any], further: list[Any], by_shape: bool) -> dict[str, str]:
    """The output for each input that has one: by its name, or else in turn by its type and shape.

    `spare` are the inputs that no column is named for, and `further` the outputs besides the
    action. Shapes may decide only where the observation has no need of those inputs.
    """
    pairs: dict[str, str] = {}
    for matches in (_named_alike, _shaped_alike) if by_shape else (_named_alike,):
        for wanted in spare:
            free = (each for each in further if each.name not in pairs.values())
            if wanted.name not in pairs and (found := [e for e in free if matches(wanted, e)]):
                pairs[wanted.name] = found[0].name
    return pairs


def _named_alike(wanted: Any, given: Any) -> bool:
    words = _words(wanted.name)
    return words == _words(given.name) and any(map(STATE_WORDS.fullmatch, words))


def _shaped_alike(wanted: Any, given: Any) -> bool:
    sizes = zip(wanted.shape, given.shape, strict=False)
    fixed = ((a, b) for a, b in sizes if isinstance(a, int) and isinstance(b, int))
    is_same_kind = wanted.type == given.type and len(wanted.shape) == len(given.shape)
    return is_same_kind and all(a == b for a, b in fixed)


def _words(name: str) -> list[str]:
    name = re.sub(r"(?<![a-z])([hc])_?[0n]$", r"\1", name.lower().partition(":")[0])
    return [each for each in re.findall(r"[a-z]+|\d+", name) if not DIRECTIONS.fullmatch(each)]
