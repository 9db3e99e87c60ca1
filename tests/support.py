"""Making data, and running pe."""

import csv
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np
from click.testing import CliRunner
from scipy import sparse

from pe_cli.main import pe as command

ROOT = Path(__file__).parent.parent
SAMPLES = Path(__file__).parent / "samples"
MC = ROOT / "data" / "mc.h5"
FORMS = ("dense", "csr", "khot")


@dataclass
class Data:
    """Transitions as plain arrays. `indices` is there if the features are k-hot."""

    phi: np.ndarray
    next_phi: np.ndarray
    rewards: np.ndarray
    terminals: np.ndarray
    timeouts: np.ndarray
    gamma: float
    ratios: np.ndarray | None = None
    start: np.ndarray | None = None
    indices: tuple[np.ndarray, np.ndarray] | None = None

    def datasets(self, form="dense"):
        if form == "khot":
            states = dict(
                zip(("feature_indices", "next_feature_indices"), self.indices, strict=True)
            )
        else:
            convert = sparse.csr_array if form == "csr" else np.array
            states = {"features": convert(self.phi), "next_features": convert(self.next_phi)}
        others = {
            name: getattr(self, name) for name in ("rewards", "terminals", "timeouts", "ratios")
        }
        others["initial_theta"] = self.start
        return states | {name: each.copy() for name, each in others.items() if each is not None}

    def arrays(self, form="dense"):
        return self.datasets(form) | {"gamma": self.gamma, "n_features": self.phi.shape[1]}

    def write(self, path, form="dense"):
        return write(path, self.datasets(form), gamma=self.gamma, n_features=self.phi.shape[1])

    def scaled(self, features=1.0, rewards=1.0):
        phi, next_phi = self.phi * features, self.next_phi * features
        return replace(
            self, phi=phi, next_phi=next_phi, rewards=self.rewards * rewards, indices=None
        )


def random_data(seed=0, n=60, d=14, k=3, off_policy=False, start=False, valued=False, gamma=0.9):
    """Episodes with terminals, timeouts, repeated indices and a singular C. Column d − 1 is never
    used, and column d − 2 only by next states after a timeout. `valued` scales each state."""
    rng = np.random.default_rng(seed)
    terminals, timeouts = rng.random(n) < 0.08, rng.random(n) < 0.08
    timeouts[-1] = timeouts[n // 2] = terminals[n // 3] = True
    terminals[n // 2] = False
    here, there = rng.integers(d - 3, size=(n, k)), rng.integers(d - 1, size=(n, k))
    # Feature d − 3 is always on with feature 0, except after a timeout.
    here[here == 0] = 1
    here[::7, :2] = 0, d - 3
    here[1::5, 1] = here[1::5, 0]
    here[(here == 0).sum(axis=1) != (here == d - 3).sum(axis=1)] = 2
    there[n // 2] = 0, d - 2, *[1] * (k - 2)
    goes_on = np.flatnonzero(~(terminals | timeouts))
    there[goes_on] = here[goes_on + 1]
    phi, next_phi = np.eye(d)[here].sum(axis=1), np.eye(d)[there].sum(axis=1)
    if valued:
        phi *= rng.uniform(-1, 1.5, (n, 1))
        next_phi[goes_on] = phi[goes_on + 1]
    return Data(
        phi,
        next_phi,
        rng.normal(1, 1, n),
        terminals,
        timeouts,
        gamma,
        rng.choice([0, 0.5, 1, 1, 1.3, 2], n) if off_policy else None,
        rng.normal(size=d) if start else None,
        None if valued else (here, there),
    )


def episodes_of(data, actions=False, **options):
    from pe_cli.readers.dataset import Dataset
    from pe_cli.readers.formats.roles import Needs
    from pe_cli.readers.options import ReadOptions

    dataset = Dataset.of(data, ReadOptions(**options), Needs(actions=actions))
    with np.errstate(all="ignore"):
        return dataset.read(dataset.header()[0])


def read_data(path):
    """A generated file as plain arrays."""
    with h5py.File(path) as file:
        indices = None
        if "features" in file:
            phi, next_phi = file["features"][()], file["next_features"][()]
        else:
            indices = file["feature_indices"][()], file["next_feature_indices"][()]
            phi, next_phi = (
                khot_matrix(each, file.attrs["n_features"]).toarray() for each in indices
            )
        optional = (
            file[name][()] if name in file else None for name in ("ratios", "initial_theta")
        )
        columns = (file[name][()] for name in ("rewards", "terminals", "timeouts"))
        return Data(phi, next_phi, *columns, file.attrs["gamma"], *optional, indices)


def khot_matrix(indices, d):
    n, k = indices.shape
    return sparse.csr_array((np.ones(n * k), indices.flatten(), np.arange(n + 1) * k), (n, d))


def write(path, datasets, options=None, **attributes):
    with h5py.File(path, "w") as file:
        file.attrs.update(attributes)
        for name, value in datasets.items():
            if sparse.issparse(value):
                group = file.create_group(name)
                group.update(data=value.data, indices=value.indices, indptr=value.indptr)
                group.attrs["shape"] = value.shape
            else:
                file.create_dataset(name, data=value, **(options or {}))
    return path


def arguments(*args, **flags):
    """Keyword arguments as flags: True for a switch, and a list for a repeated flag."""
    words = [str(arg) for arg in args]
    for name, value in flags.items():
        option = "--lambda" if name == "lam" else f"--{name.replace('_', '-')}"
        for item in value if isinstance(value, list) else [] if value is None else [value]:
            words.append(option if item is True else f"{option}={item}")
    return words


def pe(*args, code=0, **flags):
    """Run a command in this process, and check its exit code."""
    result = CliRunner().invoke(command, arguments(*args, **flags), catch_exceptions=False)
    assert code is None or result.exit_code == code, result.output
    return result


def refusal(*args, **flags):
    """The message of a command that must exit 2."""
    result = pe(*args, code=2, **flags)
    assert not result.stdout
    return result.stderr


class Run:
    """A finished `pe run`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.summary = json.loads((self.folder / "summary.json").read_text())

    def __getitem__(self, key):
        return self.summary[key]

    @property
    def theta(self):
        with h5py.File(self.folder / "weights.h5") as file:
            return file["theta"][()]

    @property
    def log(self):
        return read_csv(self.folder / "log.csv")

    @property
    def timeless_log(self):
        return [row | {"seconds": None} for row in self.log]

    @property
    def value(self):
        return self["value"]["estimate"]


def run(data, code=0, **flags):
    return Run(json.loads(pe("run", data=data, json=True, code=code, **flags).stdout)["out"])


def generate(problem, out="generated.h5", **flags):
    pe("generate", problem, out=out, overwrite=True, **flags)
    return Path(out)


def read_csv(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def start_process(*args, env=None, before=None, **flags):
    """pe in a process of its own. `before` is Python code to run there first."""
    script = f"{before or ''}\nfrom pe_cli.main import main\nmain()"
    return subprocess.Popen(
        # With -B, since on a full disk Python would keep half a file of bytecode.
        [sys.executable, "-B", "-c", script, *arguments(*args, **flags)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | (env or {}),
    )


def in_process(*args, code=0, **flags):
    """Returns standard output and standard error."""
    process = start_process(*args, **flags)
    output = process.communicate(timeout=120)
    assert process.returncode == code, output
    assert "Traceback" not in output[1]
    return output


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


def is_drawn(path):
    """Whether a PNG has data on it. Empty axes and their labels are all in greys."""
    from PIL import Image

    with Image.open(path) as image:
        pixels = np.asarray(image.convert("RGB"), int)
    return np.count_nonzero(np.ptp(pixels, axis=2) > 60) > 200
