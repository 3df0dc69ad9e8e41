"""Whatever a file holds, its reader gives a sound value or one line that names the file."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from handwire import HandwireError, Tracker
from handwire.datasets.color import read_color_datasets
from handwire.datasets.pose_labels import read_labels
from handwire.estimators.depth.model import PoseModel
from handwire.estimators.masks.model import ColorModel
from handwire.models.store import load_model, shipped_path
from handwire.service.config import configure
from helpers import TESTS

TOKENS = [
    b"\n",
    b"\r",
    b" ",
    b"\0",
    b"\xff",
    b"-",
    b"1e999",
    b"nan",
    b"9" * 5000,
    "²".encode(),
    b".png",
]
TOKENS += [
    b"[",
    b"]",
    b'"',
    b"=",
    b"{}",
    b"true",
    b"~nobody-here/",
    b"\\u0000",
    b",",
    b"1979-05-27",
]
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(TOKENS) | st.binary(max_size=3)),
    max_size=3,
)


def edited(contents, edits):
    for share, cut, inserted in edits:
        place = int(share * len(contents))
        contents = contents[:place] + inserted + contents[place + cut :]
    return contents


def read_or_refused(read, name):
    try:
        return read()
    except HandwireError as error:
        assert name in str(error)
        return None


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@settings(max_examples=400)
@given(EDITS)
def test_labels(folder, edits):
    (folder / "joint.txt").write_bytes(edited(b"2\na.png 1 2 3 4 5 6\nb.png 1 2 3 4 5 6\n", edits))
    if labels := read_or_refused(lambda: read_labels(folder / "joint.txt"), "joint.txt"):
        assert labels.values.shape[::2] == (len(labels.names), 3)
        assert np.isfinite(labels.values).all()


@settings(max_examples=200)
@given(EDITS, st.sampled_from(["png", "bmp", "tiff"]))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_masks(tmp_path_factory, edits, suffix):
    folder = tmp_path_factory.mktemp("masks")
    for part in ("frames", "masks"):
        (folder / part).mkdir()
    Image.new("RGB", (6, 4)).save(folder / "frames/a.png")
    Image.fromarray(np.arange(24, dtype=np.uint8).reshape(4, 6) % 3).save(
        file := io.BytesIO(), suffix
    )
    (folder / f"masks/a.{suffix}").write_bytes(edited(file.getvalue(), edits))
    if loaded := read_or_refused(lambda: read_color_datasets([folder])[0].load(), f"a.{suffix}"):
        assert loaded[1].shape == (4, 6)


@settings(max_examples=400)
@given(EDITS)
def test_settings(folder, edits):
    (folder / "s.toml").write_bytes(edited((TESTS / "formats/settings-1.toml").read_bytes(), edits))
    if found := read_or_refused(lambda: configure(folder / "s.toml", [], {}), ""):
        assert all(isinstance(stream.source, str) for stream in found[1].values())


@pytest.fixture(scope="module", params=[ColorModel, PoseModel])
def arrays(request):
    return dict(np.load(shipped_path(request.param)))


@settings(max_examples=30)
@given(st.data())
def test_a_model_that_loads_also_runs(folder, arrays, scene, data):
    name = data.draw(st.sampled_from(sorted(n for n in arrays if arrays[n].dtype.kind != "f")))
    changed = arrays[name].copy()
    raw = changed.reshape(-1).view(np.uint8)
    raw[data.draw(st.integers(0, len(raw) - 1))] ^= data.draw(st.integers(1, 255))
    np.savez(folder / "model.npz", **arrays | {name: changed})
    if model := read_or_refused(lambda: load_model(folder / "model.npz"), "model.npz"):
        bgr, depth_mm, _ = scene.render(0.0)
        with Tracker(model, backend="cpu", intrinsics=(380, 380, 320, 180)) as tracker:
            assert len(tracker.process(bgr if model.KIND == "color" else depth_mm).hands) <= 2
