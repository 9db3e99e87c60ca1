"""Every algorithm, and the flags that it can honour. Importing this imports no solver."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pe_cli.solvers.base import Draws, Solver, Tuning
    from pe_cli.solvers.problem import Problem


@dataclass(frozen=True)
class Algorithm:
    location: str  # module:name, under pe_cli.solvers
    flags: frozenset[str]  # those of OPTIONAL_FLAGS that it takes
    is_online: bool = False

    def load(self) -> "Callable[[Problem, Tuning, Draws], Solver]":
        module, name = self.location.split(":")
        return getattr(importlib.import_module(f"pe_cli.solvers.{module}"), name)


_ITERATIVE = frozenset({"step", "epochs"})
_SADDLE = _ITERATIVE | {"dual_step", "reg"}
_ONLINE = _ITERATIVE | {"order", "decay", "log_every"}

ALGORITHMS = {
    "lstd": Algorithm("lstd:lstd", frozenset({"reg", "log_every"})),
    "saga": Algorithm("saga:Saga", _SADDLE | {"order"}),
    "svrg": Algorithm("svrg:Svrg", _SADDLE | {"order", "inner"}),
    "svrg-aa": Algorithm("svrg_aa:SvrgAa", _SADDLE | {"order", "inner"}),
    "pdbg": Algorithm("pdbg:Pdbg", _SADDLE),
    "td-svrg": Algorithm("td:TdSvrg", _ITERATIVE | {"order", "inner"}),
    "td": Algorithm("td:Td", _ONLINE, is_online=True),
    "gtd2": Algorithm("gradient_td:Gtd2", _ONLINE | _SADDLE, is_online=True),
    "tdc": Algorithm("gradient_td:Tdc", _ONLINE | {"dual_step"}, is_online=True),
    "tdrc": Algorithm("gradient_td:Tdrc", _ONLINE | {"dual_step"}, is_online=True),
    "ilstd": Algorithm("ilstd:Ilstd", _ONLINE | {"descents", "select"}, is_online=True),
}
OPTIONAL_FLAGS = frozenset().union(*(algorithm.flags for algorithm in ALGORITHMS.values()))
NAMES = ("auto", *ALGORITHMS)


def resolve(name: str) -> str:
    """`auto` is LSTD, which picks its route from the problem's size and sparsity."""
    return "lstd" if name == "auto" else name
