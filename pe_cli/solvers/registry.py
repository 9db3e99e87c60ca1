"""Every algorithm, and the settings that it can honour. Importing this imports no solver."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Algorithm:
    location: str  # module:name, under pe_cli.solvers
    takes: frozenset[str]  # those of OPTIONAL_SETTINGS that it can honour
    is_online: bool = False

    def load(self) -> Callable[..., Any]:
        """What makes its `Solver`, from a `Problem`, the `SolverSettings` and the `Draws`."""
        module, name = self.location.split(":")
        return getattr(importlib.import_module(f"pe_cli.solvers.{module}"), name)


_ITERATIVE = frozenset({"step", "epochs"})
_SADDLE = _ITERATIVE | {"dual_step", "reg"}
_ONLINE = _ITERATIVE | {"order", "decay", "log_every"}

ALGORITHMS = {
    "lstd": Algorithm("direct.lstd:lstd", frozenset({"reg", "log_every"})),
    "saga": Algorithm("batch.saga:Saga", _SADDLE | {"order"}),
    "svrg": Algorithm("batch.svrg:Svrg", _SADDLE | {"order", "inner"}),
    "svrg-aa": Algorithm("batch.svrg_aa:SvrgAa", _SADDLE | {"order", "inner"}),
    "pdbg": Algorithm("batch.pdbg:Pdbg", _SADDLE),
    "td-svrg": Algorithm("batch.td_svrg:TdSvrg", _ITERATIVE | {"order", "inner"}),
    "td": Algorithm("online.td:Td", _ONLINE, is_online=True),
    "gtd2": Algorithm("online.gradient_td:Gtd2", _ONLINE | _SADDLE, is_online=True),
    "tdc": Algorithm("online.gradient_td:Tdc", _ONLINE | {"dual_step"}, is_online=True),
    "tdrc": Algorithm("online.gradient_td:Tdrc", _ONLINE | {"dual_step"}, is_online=True),
    "ilstd": Algorithm("online.ilstd:Ilstd", _ONLINE | {"descents", "select"}, is_online=True),
}
# On many dense rows, it may stand in for `auto` and `svrg`.
PRECONDITIONED = Algorithm("preconditioned:Preconditioned", frozenset())
OPTIONAL_SETTINGS = frozenset().union(*(algorithm.takes for algorithm in ALGORITHMS.values()))
NAMES = ("auto", *ALGORITHMS)


def resolve(name: str) -> str:
    """`auto` is LSTD, which picks its route from the problem's size and sparsity."""
    return "lstd" if name == "auto" else name
