"""The library gives what the command gives, and leaves no trace."""

import copy
import os
import pickle
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from pathlib import Path

import click
import h5py
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import pe_cli
from pe_cli.api.keywords import Keywords
from pe_cli.api.settings import RunSettings
from pe_cli.commands.run import run as run_command
from support import FORMS, MC, SAMPLES, pe, random_data, read_csv, run


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "flags", [{}, {"algo": "saga", "lam": 0.5, "seed": 3}, {"algo": "td", "holdout": 0.3}]
)
def test_the_same_bits_as_the_command(form, flags):
    data = random_data(n=200)
    arrays = data.arrays(form)
    before, command = copy.deepcopy(arrays), run(data.write("a.h5", form), **flags)
    for result in (pe_cli.evaluate(arrays, **flags), pe_cli.evaluate(Path("a.h5"), **flags)):
        np.testing.assert_array_equal(result.theta, command.theta)
        assert result.summary["value"] == command["value"]
        assert result.history["gap"].tolist() == [float(row["gap"]) for row in command.log]
    assert pickle.dumps(arrays) == pickle.dumps(before)


def test_keywords_are_the_flags():
    flags = {each.name for each in run_command.params if isinstance(each, click.Option)}
    names = {each.name for each in fields(RunSettings)}
    assert (
        names
        == Keywords.__optional_keys__
        == flags - {"data", "out", "config", "overwrite", "resume", "as_json"}
    )


@pytest.fixture
def two_blas_threads():
    pe_cli.evaluate(MC, algo="saga", epochs=1)  # so that every BLAS is loaded
    with threadpool_limits(2):
        yield


def test_it_leaves_no_trace(two_blas_threads, capfd):
    def state():
        limits = [each["num_threads"] for each in threadpool_info()]
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return limits, handlers, np.geterr(), dict(os.environ), np.random.get_state()[2]

    before = state()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        pe_cli.evaluate(MC, algo="td", step=99, check=False, threads=2)
        pe_cli.evaluate(MC, features="tiles")
    assert state() == before
    assert capfd.readouterr() == ("", "")
    assert not list(Path().iterdir())
    pe_cli.evaluate(MC, algo="saga", epochs=2, progress=True)
    assert "saga" in capfd.readouterr().err


def test_calls_on_several_threads():
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(
            lambda _: pe_cli.evaluate(MC, algo="saga", epochs=20).theta, range(3)
        )
    assert all((first == other).all() for other in others)


def test_ctrl_c(request):
    # A shell starts background jobs with SIGINT ignored.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    pe_cli.evaluate(MC, algo="saga", epochs=1)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        pe_cli.evaluate(MC, algo="saga", epochs=10**9)


@pytest.mark.parametrize(
    ("words", "settings"),
    [
        ("`lam` must be", {"lam": 5}),
        ("`gamma` must be", {"gamma": "high"}),
        ("`seed` must be", {"seed": 1.5}),
        ("`algo` must be", {"algo": "sarsa"}),
        ("Did you mean `lam`", {"lambda_": 0.5}),
        ("cannot honour `step`", {"step": 0.1}),
        ("starting weights", {"init": [1, 2], "algo": "td"}),
    ],
)
def test_bad_settings_name_their_parameter(words, settings):
    with pytest.raises(ValueError, match=words) as caught:
        pe_cli.evaluate(MC, **settings)
    assert isinstance(caught.value, pe_cli.InputError)
    assert "--" not in str(caught.value)


@pytest.mark.parametrize(
    ("words", "change"),
    [
        (
            "row 3",
            {
                "feature_indices": np.where(
                    np.arange(60)[:, None] == 3, 14, random_data().indices[0]
                )
            },
        ),
        ("59 rows", {"terminals": np.zeros(59)}),
        ("row 1", {"rewards": [0, None, *range(58)]}),
        ("row 1", {"feature_indices": [[0, 1, 2], [1], *[[0, 1, 2]] * 58]}),
        ("n_features", {"n_features": None}),
    ],
)
def test_arrays_are_checked_like_files(words, change):
    with pytest.raises(pe_cli.InputError, match=words):
        pe_cli.evaluate(random_data().arrays("khot") | change)


def test_a_broken_sparse_matrix_never_reaches_a_kernel():
    arrays = random_data().arrays("csr")
    arrays["features"].indices[5] = 99
    with pytest.raises(pe_cli.InputError, match="99"):
        pe_cli.evaluate(arrays, algo="td")


@pytest.mark.parametrize("data", [None, 3, [], np.ones((4, 2)), "missing.h5"])
def test_what_is_not_data(data):
    with pytest.raises(pe_cli.InputError):
        pe_cli.evaluate(data, gamma=0.9)


def test_an_unreliable_result_is_raised_with_the_result():
    with pytest.raises(pe_cli.Unreliable, match="`max_epochs`") as caught:
        pe_cli.evaluate(MC, algo="saga", max_epochs=2)
    result = pe_cli.evaluate(MC, algo="saga", max_epochs=2, check=False)
    assert pickle.loads(pickle.dumps(caught.value)).result.value == result.value
    assert result.status == "not_converged" == pe_cli.Status.NOT_CONVERGED


def test_save_load_and_predict():
    with h5py.File(SAMPLES / "d4rl_v2.hdf5") as file:
        observations = file["observations"][()]
    result = pe_cli.evaluate(SAMPLES / "d4rl_v2.hdf5", gamma=0.99, features="tiles")
    result.save("a")
    with pytest.raises(pe_cli.InputError, match="`overwrite`"):
        result.save("a")
    loaded, values = pe_cli.load("a"), result.predict(observations)
    assert (loaded.value, loaded.status) == (result.value, result.status)
    np.testing.assert_array_equal(loaded.history.gap, result.history["gap"])
    pe("predict", run="a", data=SAMPLES / "d4rl_v2.hdf5", out="a.csv")
    assert values.tolist() == [float(row["value"]) for row in read_csv("a.csv")]
    for same in (observations.tolist(), {"observations": observations}, SAMPLES / "d4rl_v2.hdf5"):
        np.testing.assert_array_equal(loaded.predict(same), values)
    assert loaded.predict(observations[7]) == values[7]
    assert loaded.predict([[9, 9]], with_unseen=True)[1].all()
    with pytest.raises(pe_cli.InputError, match="width 3"):
        loaded.predict(np.ones((4, 3)))


def test_a_result_prints_as_the_report():
    printed = pe("run", data=MC, out="a").stdout
    assert f"{pe_cli.load('a')}\n" == printed


def test_importing_is_light():
    code = "import sys, pe_cli; assert not {'numpy', 'click'} & sys.modules.keys(); pe_cli.load"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    assert Path(pe_cli.__file__).with_name("py.typed").exists()
