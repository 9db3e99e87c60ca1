"""The part of a summary that every call has."""

import platform
import sys
from importlib.metadata import version
from typing import Any

from pe_cli.api.job import Job
from pe_cli.api.logs import Logs
from pe_cli.estimators.setup import Setup
from pe_cli.results.data import DataReport, data_warnings
from pe_cli.results.summaries import Context
from pe_cli.store.json_files import plain_values
from pe_cli.system.version import __version__


def context_of(
    job: Job,
    logs: Logs,
    setup: Setup,
    data: DataReport,
    warnings: list[str],
    resolved: dict[str, Any],
    identity: dict[str, Any],
) -> Context:
    """`resolved` has the settings that were left to pe, as it chose them."""
    question, asked = setup.question, {"data": logs.dataset.patterns} | logs.settings.plain()
    packages = {
        name: getattr(sys.modules.get(name), "__version__", None) or version(name)
        for name in ("numba", "numpy", "scipy", "h5py")
    }
    is_one_step = setup.stored.is_one_step
    return Context(
        question=("the mean reward of one decision" if is_one_step else str(question))
        + "; lower is better" * logs.settings.minimize,
        gamma=question.gamma,
        horizon=question.horizon,
        minimize=logs.settings.minimize,
        confounding=logs.settings.confounding,
        warnings=(*data_warnings(setup.stored), *warnings),
        data=data,
        settings=plain_values(asked | {"gamma": question.gamma} | resolved),
        identity=plain_values(identity),
        checksum=setup.stored.survey.checksum,
        versions={"pe": __version__, "python": platform.python_version(), **packages},
        out=job.out,
    )
