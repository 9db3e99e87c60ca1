"""Features from observations, and values for new states."""

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pe_cli.features.spec import Spec
from support import MC, SAMPLES, episodes_of, generate, pe, read_csv, read_data, refusal, run, write

SPECS = (
    "tiles",
    "tiles:tilings=4,bins=9,hash=101",
    "fourier",
    "rbf",
    "rbf:centers=20",
    "poly",
    "raw",
)


def unit_map(spec, dimensions=2):
    corners = np.outer([0, 0.5, 1], np.ones(dimensions))
    episodes = episodes_of({"observations": corners, "rewards": np.ones(2)})
    return Spec.parse(spec).fit(episodes)


def predict(folder, data, **flags):
    pe("predict", run=folder, data=data, out="values.csv", overwrite=True, **flags)
    rows = read_csv("values.csv")
    return (np.array([float(row[name]) for row in rows]) for name in ("value", "unseen"))


@given(st.lists(st.floats(-1e50, 1e50) | st.floats(0, 1), min_size=2, max_size=2))
def test_one_tiling_is_the_plain_grid_clipped_at_both_ends(state):
    cells = np.clip(np.floor(6 * np.array(state)), 0, 5)
    assert unit_map("tiles:tilings=1,bins=6")(np.array([state])).indices == 6 * cells[0] + cells[1]


@pytest.mark.parametrize("tilings", [3, 8, 10])
def test_every_tiling_has_its_own_offset_on_each_axis(tilings):
    offsets = unit_map(f"tiles:tilings={tilings}").offsets
    assert [len(set(column)) for column in offsets.T] == [tilings, tilings]
    assert (offsets[:, 0] != offsets[:, 1]).any()


def test_hashing_spreads_tiles_and_never_changes():
    tiles = unit_map("tiles:tilings=4,bins=20,hash=64", 3)
    counts = np.bincount(tiles(np.random.default_rng(0).random((20000, 3))).indices.ravel())
    assert len(counts) == 64
    assert counts.max() < 1.5 * counts.min()

    def mix(key):
        key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        key = (key ^ key >> 27) * 0x94D049BB133111EB % 2**64
        return key ^ key >> 31

    expected = mix(mix(mix(mix(1) + 2 + 1) + 10 + 1) + 19) % 64
    assert tiles(np.array([[0.11, 0.51, 1.0]])).indices[0, 0] == expected


def test_fourier_is_the_whole_grid_of_frequencies():
    features = unit_map("fourier:order=2")(np.array([[0.3, 0.8]])).algebra()[0]
    expected = [np.cos(np.pi * (0.3 * i + 0.8 * j)) for i in range(3) for j in range(3)]
    np.testing.assert_allclose(sorted(features), sorted(expected))


def test_polynomials_span_the_monomials():
    states = np.random.default_rng(0).random((50, 3))
    features = unit_map("poly:degree=3", 3)(states).algebra()
    target = (
        states[:, 0] * states[:, 1] * states[:, 2]
        - states[:, 1] ** 3
        + states[:, 0] ** 2 * states[:, 2]
    )
    assert features.shape[1] == 20
    np.testing.assert_allclose(features @ np.linalg.lstsq(features, target)[0], target, atol=1e-10)


@pytest.mark.parametrize("spec", ["fourier", "rbf", "poly", "raw", "tiles:hash=4096"])
def test_seventeen_dimensions_stay_small(spec):
    features = unit_map(spec, 17)(np.random.default_rng(0).random((5, 17))).algebra()
    assert 17 < features.shape[1] <= 4096
    assert (abs(features).sum(axis=1) > 1).all()


def test_onehot_is_joint():
    states = np.array([[0, 5], [1, 5], [0, 7], [1, 6]])
    path = write("a.h5", {"observations": states, "rewards": [1, 2, 3, 4], "terminals": np.ones(4)})
    np.testing.assert_allclose(run(path, gamma=0.9).theta, [1, 0, 3, 2, 4, 0])


def test_the_default_serves_cartpole_and_mountain_car(minari):
    with h5py.File(generate("mountain-car", n=3000)) as file:
        write("car.h5", {name: file[name][()] for name in ("observations", "rewards", "terminals")})
    for path in (minari / "cartpole-v0", "car.h5"):
        result = run(path, gamma=0.99)
        assert result["data"]["features"]["chosen"]
        assert result.value == pytest.approx(result["mean_return"]["mean"], rel=0.05)


def test_the_default_serves_seventeen_dimensions():
    """Under s' = 0.8 s + noise and a reward of s₀ + s₁², the value is a known quadratic."""
    rng, states = np.random.default_rng(0), np.empty((61, 100, 17))
    states[0] = rng.normal(1, 0.5, (100, 17))
    for t in range(60):
        states[t + 1] = 0.8 * states[t] + rng.normal(0, 0.5, (100, 17))
    here, there = (part.transpose(1, 0, 2).reshape(-1, 17) for part in (states[:-1], states[1:]))
    datasets = {
        "observations": here,
        "next_observations": there,
        "rewards": here[:, 0] + here[:, 1] ** 2,
    }
    path = write("a.h5", datasets | {"timeouts": np.arange(6000) % 60 == 59})
    square = 1 / (1 - 0.9 * 0.64)
    true = states[0, :, 0] / (1 - 0.72) + square * (states[0, :, 1] ** 2 + 0.25 * 0.9 / 0.1)
    assert run(path, gamma=0.9).value == pytest.approx(true.mean(), rel=0.1)


def test_the_classic_map_is_linear_where_states_drift_out_of_the_data():
    rng = np.random.default_rng(0)
    for steps, degree in (
        (rng.normal(size=(200, 51, 4)), 4),
        (rng.normal(size=(200, 51, 4)).cumsum(axis=1), 1),
    ):
        datasets = {
            "observations": steps[:, :-1].reshape(-1, 4),
            "next_observations": steps[:, 1:].reshape(-1, 4),
        }
        path = write(
            "a.h5", datasets | {"rewards": np.ones(10000), "timeouts": np.arange(10000) % 50 == 49}
        )
        result = run(path, gamma=0.99, features="classic", code=None)
        assert (result["d"] == 5) == (degree == 1)


@pytest.mark.parametrize("spec", ["rbf:bins=14,width=3", "fourier:order=15", "poly:degree=14"])
def test_nearly_dependent_features_still_converge(spec):
    result = run(MC, features=spec)
    assert result["value"]["low"] < result["value"]["high"]
    assert result.value == pytest.approx(result["mean_return"]["mean"], rel=0.01)


@pytest.mark.parametrize("spec", SPECS)
def test_the_saved_map_reproduces_the_run(spec):
    result = run(SAMPLES / "d4rl_v2.hdf5", gamma=0.99, features=spec)
    values, unseen = predict(result.folder, SAMPLES / "d3rlpy_v2.h5")
    with h5py.File(SAMPLES / "d4rl_v2.hdf5") as file:
        starts = np.roll(file["terminals"][()] | file["timeouts"][()], 1)
    assert values[starts].mean() == pytest.approx(result.value)
    assert unseen.sum() <= 14


def test_predict_gives_a_row_for_each_step_in_every_layout(minari):
    folder = run(minari / "mountaincar-v0", gamma=0.99).folder
    expected, _ = predict(folder, minari / "mountaincar-v0")
    assert len(expected) == 1698
    for name in (
        "d4rl_no_next.hdf5",
        "d3rlpy_v1_0_shifted.h5",
        "mc_v73.mat",
        "robomimic_done2.hdf5",
    ):
        np.testing.assert_array_equal(next(predict(folder, SAMPLES / name)), expected)


def test_predict_keeps_the_order_of_observation_keys(minari):
    path = minari / "mountaincar-dict-infos-v0"
    result = run(path, gamma=0.99, obs_keys="velocity,position")
    values, unseen = predict(result.folder, path)
    assert not unseen.any()
    assert values[0] == pytest.approx(result.value, rel=0.1)


def test_predict_on_features_and_on_observations():
    result = run(MC)
    np.testing.assert_allclose(next(predict(result.folder, MC)), read_data(MC).phi @ result.theta)
    write("new.h5", {"observations": [[-0.5, 0], [0.59, -0.069], [-0.5, 5]]})
    values, unseen = predict(result.folder, "new.h5")
    assert values[0] == pytest.approx(-20, abs=0.2)
    assert unseen.tolist() == [0, 1, 1]


def test_predict_refuses_what_does_not_fit():
    folder = run(MC).folder
    write("new.h5", {"observations": np.ones((3, 5))})
    assert "needs 2" in refusal("predict", run=folder, data="new.h5", out="a.csv")
    pe("predict", run=folder, data=MC, out="a.csv")
    assert "--overwrite" in refusal("predict", run=folder, data=MC, out="a.csv")
    diverged = run(MC, algo="td", step=9, code=4).folder
    assert "diverged" in refusal("predict", run=diverged, data=MC, out="b.csv")
