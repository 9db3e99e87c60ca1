"""Input that could pass for something else."""

import io
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from support import MC, generate, pe, random_data, read_csv, refusal, run, write

DATA = random_data(off_policy=True)


@pytest.mark.parametrize("name", ["rewards", "terminals", "ratios", "features", "next_features"])
def test_unwritten_chunks(name):
    with h5py.File(DATA.write("a.h5"), "a") as file:
        values = file.pop(name)[()]
        chunks = (10, 2)[: values.ndim]
        file.create_dataset(name, values.shape, values.dtype, chunks=chunks)[:40] = values[:40]
    assert f"'{name}'" in (message := refusal("run", data="a.h5"))
    assert "never written" in message


@pytest.mark.parametrize("fault", [None, "missing", "short"])
def test_virtual_datasets(fault):
    expected = run(DATA.write("a.h5")).value
    write("source.h5", {"r": DATA.rewards})
    layout, rows = h5py.VirtualLayout((60,), float), 30 if fault == "short" else 60
    layout[:rows] = h5py.VirtualSource("source.h5", "r", (60,))[:rows]
    with h5py.File("a.h5", "a") as file:
        del file["rewards"]
        file.create_virtual_dataset("rewards", layout)
    if fault == "missing":
        Path("source.h5").unlink()
    if fault:
        assert "virtual" in refusal("run", data="a.h5")
    else:
        assert run("a.h5").value == expected


def test_jpeg_frames_of_equal_length():
    Image.new("L", (32, 32), 7).save(stream := io.BytesIO(), "JPEG")
    frames = np.tile(np.frombuffer(stream.getvalue(), np.uint8), (6, 1))
    episode = {"observations": frames, "rewards": np.ones(5), "terminations": np.arange(5) == 4}
    write("a.h5", {f"episode_0/{name}": each for name, each in episode.items()})
    assert "JPEG" in refusal("run", data="a.h5", gamma=0.9)


@pytest.mark.parametrize("order", [1, -1])
def test_one_file_without_target_probabilities(order):
    files = [DATA.write("a.h5"), random_data().write("b.h5")][::order]
    assert "b.h5 has none" in refusal("run", data=files)


def predicted(folder, data):
    pe("predict", run=folder, data=data, out="values.csv", overwrite=True)
    return [float(row["value"]) for row in read_csv("values.csv")]


def walk():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 200)).cumsum(axis=1)
    return x, y, {"rewards": x - 3 * y, "terminals": np.arange(200) % 20 == 19}


def test_predict_remembers_the_key():
    x, y, rest = walk()
    clean = run(write("clean.h5", {"observations": x, **rest}), gamma=0.5, features="raw")
    write("a.h5", {"observations": y, "position": x, **rest})
    keyed = run("a.h5", gamma=0.5, features="raw", key="observations=position")
    assert predicted(keyed.folder, "a.h5") == predicted(clean.folder, "clean.h5")
    assert predicted(keyed.folder, "clean.h5") == predicted(clean.folder, "clean.h5")


@pytest.mark.parametrize("names", [("b", "a"), ("p[0]", "o[0]")])
def test_predict_remembers_the_order_of_the_parts(names):
    x, y, rest = walk()
    write("a.h5", {f"observations/{names[0]}": x, f"observations/{names[1]}": y, **rest})
    result = run("a.h5", gamma=0.5, features="raw", obs_keys=",".join(names))
    np.testing.assert_allclose(
        predicted(result.folder, "a.h5"), np.column_stack([x, y, x * 0 + 1]) @ result.theta
    )
    swapped = ",".join(names[::-1])
    assert "order" in refusal(
        "predict", run=result.folder, data="a.h5", obs_keys=swapped, out="b.csv"
    )


def test_another_map_of_the_same_width():
    trained, other = run(MC).folder, generate("mountain-car", tilings=12, bins=5)
    assert "tilings=12" in refusal("predict", run=trained, data=other, out="a.csv")
    assert "tilings=12" in refusal("run", data=other, init=trained, algo="td")
    assert "--init" in refusal(
        "run", data=MC, init=trained, algo="td", features="tiles:tilings=3,bins=10"
    )


@pytest.mark.parametrize(
    "member", ["theta", "seen", "feature_map/bins", "feature_map/offsets", "feature_map/low"]
)
@pytest.mark.parametrize("fault", ["missing", "short"])
def test_damaged_weights(member, fault):
    shutil.copytree(run(MC, features="tiles").folder, "w")
    with h5py.File("w/weights.h5", "a") as file:
        values = file.pop(member)[()]
        if fault == "short":
            file[member] = values[:1]
    assert "weights.h5" in refusal("predict", run="w", data=MC, out="a.csv")
