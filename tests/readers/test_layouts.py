"""The same transitions give the same weights, however they were stored."""

import json
import shutil
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from pe_cli.data.combine import join
from reference.objective import Objective
from support import FORMS, SAMPLES, episodes_of, in_process, pe, random_data, refusal, run, write

GRID = {
    "gamma": 0.99,
    "features": "tiles:tilings=1,bins=6",
    "low": "-1.2,-0.07",
    "high": "0.6,0.07",
}
WHOLE, WITHOUT_LAST = (1698, -71.367524), (1693, -71.207973)
DATA = random_data(off_policy=True)


def inspect(path, **flags):
    return json.loads(pe("inspect", path, json=True, **flags).stdout)


def assert_same_as_clean(path, data=DATA, lam=0.5, atol=1e-9, **flags):
    expected = Objective(data, lam).minimiser()
    np.testing.assert_allclose(run(path, lam=lam, **flags).theta, expected, atol=atol)


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("d4rl_v2.hdf5", GRID, WHOLE),
        ("mc_blosc.h5", GRID, WHOLE),
        ("mc_v73.mat", GRID | {"gamma": None}, WHOLE),
        ("d3rlpy_v1_0_shifted.h5", GRID, WHOLE),
        ("mc_anndata_elem_csc.h5", {"gamma": 0.99}, WHOLE),
        ("d4rl_no_next.hdf5", GRID, WITHOUT_LAST),
        ("d3rlpy_v2.h5", GRID, WITHOUT_LAST),
        ("d3rlpy_v1_1.h5", GRID, WITHOUT_LAST),
        ("robomimic_done2.hdf5", GRID | {"key": "terminals=dones"}, (1698, -66.476684)),
    ],
)
def test_samples(name, flags, expected):
    whole, chunked = (
        join(list(episodes_of(SAMPLES / name, key=flags.get("key"), chunk_rows=size).chunks()))
        for size in (None, 31)
    )
    for field in ("rewards", "terminals", "ends"):
        np.testing.assert_array_equal(getattr(chunked, field), getattr(whole, field))
    assert not chunked.states[: chunked.n].distances(whole.states[: whole.n]).any()
    assert not chunked.states[chunked.successors].distances(whole.states[whole.successors]).any()
    result = run(SAMPLES / name, **flags)
    assert (result["n"], result["model_value"]) == pytest.approx(expected, abs=1e-6)
    assert (result["episodes"], result["dropped"]) == (14, 1698 - expected[0])


@pytest.mark.parametrize("inside", ["", "data", "data/main_data.hdf5"])
def test_minari(minari, inside):
    result = run(minari / "mountaincar-v0" / inside, **GRID)
    assert (result["n"], result.value) == pytest.approx(WHOLE, abs=1e-6)
    assert (result["terminated"], result["truncated"]) == (9, 5)


def test_minari_discrete(minari):
    result = run(minari / "frozenlake-300-v0", gamma=0.99, features="onehot")
    assert (result["n"], result["d"], result.value) == pytest.approx((2359, 16, 0.026550), abs=1e-6)


def test_minari_before_metadata_json(minari):
    shutil.copy(minari / "mountaincar-v0/data/main_data.hdf5", "old.hdf5")
    metadata = json.loads((minari / "mountaincar-v0/data/metadata.json").read_text())
    with h5py.File("old.hdf5", "a") as file:
        file.attrs["observation_space"] = metadata["observation_space"]
        for episode in file.values():
            for name in ("rewards", "terminations", "truncations"):
                episode[name] = episode.pop(name)[()][:, None]
    assert run("old.hdf5", gamma=0.99, features=GRID["features"]).value == pytest.approx(WHOLE[1])


def test_minari_dict_bounds_follow_their_keys(minari):
    path = minari / "mountaincar-dict-infos-v0"
    declared = run(path, gamma=0.99, features=GRID["features"])
    np.testing.assert_allclose(declared.theta, run(path, **GRID).theta)
    swapped = run(path, gamma=0.99, features=GRID["features"], obs_keys="velocity,position")
    np.testing.assert_allclose(swapped.theta.reshape(6, 6).T.ravel(), declared.theta, atol=1e-9)
    assert run(path, gamma=0.99, features=GRID["features"], obs_keys="position")["d"] == 6
    assert "position, velocity" in refusal("inspect", path, obs_keys="speed")


def test_minari_infos_begin_with_the_reset(minari):
    path = minari / "mountaincar-dict-infos-v0"
    with h5py.File(path / "data/main_data.hdf5") as file:
        logged = [file[f"episode_{number}/infos/action_log_probs"][1:] for number in range(8)]
    write("target.h5", {"p": 2 * np.exp(np.concatenate(logged)), "short": np.ones(968)})
    ratios = inspect(path, key="target_probs=target.h5:p")["ratios"]
    assert (ratios["min"], ratios["max"]) == pytest.approx((2, 2))
    assert "968 rows" in refusal("inspect", path, key="target_probs=target.h5:short")


@pytest.mark.filterwarnings("ignore")
def test_a_dataset_from_minaris_own_collector(monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    import gymnasium
    import minari

    env, returns = minari.DataCollector(gymnasium.make("Blackjack-v1"), data_format="hdf5"), []
    for seed in range(150):
        (total, *_), _ = env.reset(seed=seed)
        done = False
        while not done:
            (total, *_), reward, done, _, _ = env.step(int(total < 17))
        returns.append(reward)
    env.create_dataset("blackjack-v0")
    # With λ = 1 and a table, a state's value is the mean of the returns from it.
    result = run(tmp_path / "blackjack-v0", gamma=1, lam=1)
    assert (result["d"], result["episodes"]) == (32 * 11 * 2, 150)
    assert result["mean_return"]["mean"] == pytest.approx(np.mean(returns))
    assert result["value"]["low"] < np.mean(returns) < result["value"]["high"]


def test_d3rlpy_tuple_observations():
    shutil.copy(SAMPLES / "d3rlpy_v2.h5", "a.h5")
    with h5py.File("a.h5", "a") as file:
        for episode in range(14):
            whole = file.pop(f"observations_{episode}")[()]
            file.update({f"observations_{episode}_{part}": whole[:, [part]] for part in (0, 1)})
    assert run("a.h5", **GRID).value == pytest.approx(WITHOUT_LAST[1])


def test_a_lone_dones_is_never_guessed():
    assert "--key timeouts=dones" in refusal(
        "run", data=SAMPLES / "robomimic_done2.hdf5", gamma=0.99
    )
    assert inspect(SAMPLES / "robomimic_done2.hdf5", key="timeouts=dones")["terminated"] == 0


@pytest.mark.parametrize("replaced", ["terminals", "timeouts"])
def test_dones_beside_another_flag(replaced):
    datasets = DATA.datasets() | {"timeouts": DATA.timeouts & ~DATA.terminals}
    del datasets[replaced]
    assert_same_as_clean(
        write("a.h5", datasets | {"dones": DATA.terminals | DATA.timeouts}, gamma=0.9)
    )


VARIANTS = {
    "big-endian": lambda name, array: array.astype(array.dtype.newbyteorder(">")),
    "all doubles": lambda name, array: array.astype(float),
    "columns": lambda name, array: array.reshape(len(array), -1),
    "column-major": lambda name, array: np.atleast_2d(array.T),
    "julia": lambda name, array: array.T.astype(np.uint8) if array.dtype == bool else array.T,
    "small integers": lambda name, array: (
        array if name in ("rewards", "ratios") else array.astype(np.int8)
    ),
    "one environment": lambda name, array: array[:, None],
}


@pytest.mark.parametrize("form", ["dense", "khot"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_ordinary_variations(variant, form):
    datasets = {name: VARIANTS[variant](name, each) for name, each in DATA.datasets(form).items()}
    assert_same_as_clean(write("a.h5", datasets, gamma=np.float32(0.9), n_features=[14.0]))


@pytest.mark.parametrize(
    "options", [{"compression": "gzip"}, {"compression": "lzf"}, hdf5plugin.Zstd()]
)
def test_compression(options):
    assert_same_as_clean(write("a.h5", DATA.datasets(), dict(options), gamma="0.9"))


def test_a_missing_filter_names_the_extra():
    before = "import sys; sys.modules['hdf5plugin'] = None"
    assert (
        "pe-cli[compression]"
        in in_process("inspect", SAMPLES / "mc_blosc.h5", before=before, code=2)[1]
    )
    assert "1698 rows" in in_process("inspect", SAMPLES / "mc_blosc.h5")[0]


def test_letter_case_and_synonyms():
    names = {"terminals": "Terminations", "timeouts": "TRUNCATED"}
    datasets = {names.get(name, name.title()): each for name, each in DATA.datasets().items()}
    assert_same_as_clean(write("a.h5", datasets, Gamma=0.9), algo="LSTD")


def test_keys_map_any_names():
    datasets = {f"log/{number}": each for number, each in enumerate(DATA.datasets().values())}
    keys = [f"{role}=log/{number}" for number, role in enumerate(DATA.datasets())]
    assert_same_as_clean(write("a.h5", datasets, discount=0.9), key=[*keys, "gamma=discount"])


def test_float32_next_states_do_not_break_episodes():
    data = random_data(valued=True)
    datasets = data.datasets() | {"next_features": data.next_phi.astype(np.float32)}
    assert_same_as_clean(write("a.h5", datasets, gamma=0.9), data, atol=1e-4)


@pytest.mark.parametrize("logs", [(False, False), (True, True), (True, False), (False, True)])
def test_ratios_from_probabilities(logs):
    datasets, behavior = DATA.datasets(), np.linspace(0.1, 0.5, 60)
    policies = {"target": datasets.pop("ratios") * behavior, "behavior": behavior}
    with np.errstate(divide="ignore"):
        for (policy, chances), in_logs in zip(policies.items(), logs, strict=True):
            datasets[f"{policy}{'_log' * in_logs}_probs"] = np.log(chances) if in_logs else chances
    assert_same_as_clean(write("a.h5", datasets, gamma=0.9))
    size = DATA.ratios.sum() ** 2 / (DATA.ratios**2).sum()
    assert inspect("a.h5")["ratios"]["effective_sample_size"] == pytest.approx(size)


@pytest.mark.parametrize("kind", ["h5sparse csr", "h5sparse csc", "matlab"])
def test_sparse_groups_with_unsorted_and_repeated_indices(kind):
    path = DATA.write("a.h5")
    with h5py.File(path, "a") as file:
        for name, indices in zip(("features", "next_features"), DATA.indices, strict=True):
            del file[name]
            group = file.create_group(name)
            matrix = sparse.csr_array(
                (np.ones(180), indices.flatten(), np.arange(61) * 3), (60, 14)
            )
            matrix = matrix if kind.endswith("csr") else matrix.tocsc()
            if kind == "matlab":
                group.update(
                    data=matrix.data, ir=matrix.indices.astype("u8"), jc=matrix.indptr.astype("u8")
                )
                group.attrs["MATLAB_sparse"] = 60
            else:
                group.update(data=matrix.data, indices=matrix.indices, indptr=matrix.indptr)
                group.attrs.update(h5sparse_format=kind[-3:], h5sparse_shape=(60, 14))
    assert_same_as_clean(path)


def test_a_square_matrix_in_a_column_major_file():
    data = random_data(n=14, d=14)
    assert_same_as_clean(data.write("plain.h5"), data)
    write(
        "a.h5", {name: np.atleast_2d(each.T) for name, each in data.datasets().items()}, gamma=0.9
    )
    assert "--row-axis" in refusal("run", data="a.h5")
    assert_same_as_clean("a.h5", data, row_axis="last")


@given(
    seed=st.integers(0, 10**6),
    form=st.sampled_from(FORMS),
    chunk_rows=st.integers(1, 70),
    extra_row=st.booleans(),
)
def test_without_next_states(seed, form, chunk_rows, extra_row):
    data = random_data(seed, n=41)
    data.timeouts[-2:] = False
    data.next_phi[:-1] = data.phi[1:]
    datasets = {name: each for name, each in data.datasets(form).items() if "next" not in name}
    datasets = {
        name: each[: 40 + (extra_row and "feature" in name)] for name, each in datasets.items()
    }
    kept = (data.terminals | ~data.timeouts)[:40]
    kept[-1] &= extra_row or data.terminals[39]
    data.timeouts[:39] |= ~kept[1:]
    for name in ("phi", "next_phi", "rewards", "terminals", "timeouts"):
        setattr(data, name, getattr(data, name)[:40][kept])
    path = write("a.h5", datasets, gamma=0.9, n_features=14)
    assert_same_as_clean(path, data, atol=1e-7, chunk_rows=chunk_rows)
    assert inspect(path, chunk_rows=chunk_rows)["dropped"] == (~kept).sum()


@pytest.mark.parametrize("form", FORMS)
def test_resets_that_no_flag_marks(form):
    datasets = DATA.datasets(form)
    del datasets["timeouts"]
    path = write("a.h5", datasets, gamma=0.9, n_features=14)
    assert_same_as_clean(path)
    assert any("no end flag" in warning for warning in run(path)["warnings"])


def test_suspicious_files_draw_warnings():
    def warnings(**datasets):
        states = {"observations": np.arange(8.0), "rewards": np.ones(8)}
        return " ".join(inspect(write("a.h5", states | datasets))["warnings"])

    terminal = np.arange(8) == 3
    assert warnings(terminals=terminal) == ""
    assert "No row has a terminal or timeout" in warnings()
    rewards = 1.0 * (np.arange(8) != 4)
    assert "--autoreset" in warnings(
        terminals=terminal, rewards=rewards, next_observations=np.arange(1.0, 9)
    )
    assert "average 3" in warnings(terminals=terminal, ratios=np.full(8, 3))
    warnings(terminals=np.arange(8) % 4 > 0, timeouts=terminal)
    kept = inspect(Path("a.h5"), drop_after_terminal=True)
    assert (kept["n"], kept["episodes"], kept["dropped"]) == (4, 2, 4)
