import os
import sys
import tarfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from pe_cli.main import BLAS_THREAD_VARIABLES
from pe_cli.system import startup

# Tests run side by side, so each gets one CPU unless it asks for threads. This precedes NumPy.
os.environ.update(dict.fromkeys((*BLAS_THREAD_VARIABLES, "SLURM_CPUS_PER_TASK"), "1"))
startup.collect_garbage_seldom()
startup.with_roomy_stack(pytest.Function.runtest)

from support import ROOT, SAMPLES, generate  # noqa: E402

# The benchmarks are not installed with the package. Their folder goes last, so that an installed
# pe_cli is still the one under test.
sys.path.append(str(ROOT))

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Commands copied from the docs must find this environment's pe, even if it is not activated.
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def unpack(tmp_path_factory):
    def unpacked(name):
        folder = tmp_path_factory.mktemp("samples")
        with tarfile.open(SAMPLES / name) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                (folder / member.name).write_bytes(archive.extractfile(member).read())
        return folder

    return unpacked


@pytest.fixture(scope="session")
def minari(unpack):
    return unpack("minari.tar.xz")


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    """Just past the dense limit."""
    path = tmp_path_factory.mktemp("large") / "large.h5"
    return generate("mountain-car", path, n=30000, tilings=4, bins=50)
