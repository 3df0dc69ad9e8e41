import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handwire import Frame, HandwireError, Tracker
from handwire.estimators.depth.model import PoseModel
from handwire.estimators.masks.model import ColorModel
from handwire.models.store import load_model, save_model, shipped_path
from handwire.support.files import atomic_write
from handwire.synthetic.scene import CAMERA, GeneratedExample
from handwire.training.masks.color_model import ColorTraining, train_color


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "small.model"
    save_model(train_color([GeneratedExample(0.0), GeneratedExample(1.0)], ColorTraining()), path)
    return path


def altered(path, change, folder=None):
    arrays = dict(np.load(path))
    change(arrays)
    np.savez(result := (folder or path.parent) / "altered.npz", **arrays)
    return result


def test_saving_what_was_loaded_gives_the_same_bytes(model_path, tmp_path):
    save_model(load_model(model_path), tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == model_path.read_bytes()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda a: a["nodes"]["right"].put(0, 0), "backwards"),
        (lambda a: a["nodes"]["left"].put(0, 60_000), "outside its tree"),
        (lambda a: a["nodes"]["right"].put(0, a["nodes"]["left"][0]), "more than one"),
        (lambda a: a["nodes"]["channel"].put(0, 3), "channel"),
        (lambda a: a["nodes"]["value"].put(-1, 65_535), "probability"),
        (lambda a: a["tree_starts"].put(1, -5), "a tree must have"),
        (lambda a: a["forest_starts"].put(-1, 99), "do not cover"),
        (lambda a: a["histograms"].put(0, np.nan), "not finite"),
        (lambda a: a.update(histograms=a["histograms"][:1]), "one histogram"),
        (lambda a: a["maxwell"].put(1, 0), "side model"),
        (lambda a: a.update(width=1 << 40), "width"),
        (lambda a: a.update(version=99), "format 99"),
        (lambda a: a.update(nodes=np.array([print], object)), "not a handwire model"),
        (lambda a: a.update(tree_starts=a["tree_starts"].astype(float)), "wrong type"),
        (lambda a: a.pop("nodes"), "missing"),
    ],
)
def test_a_hostile_model_is_refused(model_path, change, cause):
    with pytest.raises(HandwireError, match=f"altered.npz: .*{cause}"):
        load_model(altered(model_path, change))


@given(st.data())
def test_a_flipped_byte_is_refused_or_harmless(model_path, data):
    contents = bytearray(model_path.read_bytes())
    contents[data.draw(st.integers(0, len(contents) - 1))] ^= data.draw(st.integers(1, 255))
    damaged = model_path.with_name("damaged")
    damaged.write_bytes(contents)
    try:
        save_model(load_model(damaged), damaged)
    except HandwireError as error:
        assert str(error).startswith(f"{damaged}: ")
    else:
        assert damaged.read_bytes() == model_path.read_bytes()


def test_any_thresholds_that_pass_the_check_are_safe_to_run(model_path, scene):
    def scramble(arrays):
        random = np.random.default_rng(0)
        arrays["nodes"]["threshold"] = random.choice([0, 1, 128, 254, 255], len(arrays["nodes"]))
        arrays["nodes"]["value"] = 255 << 8

    with Tracker(altered(model_path, scramble), backend="cpu") as tracker:
        assert tracker.process(scene.color(0.0)[0]).mask.all()


def test_a_zip_bomb_is_refused_unopened(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "bomb", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("nodes.npy", "w") as member,
    ):
        for _ in range(520):
            member.write(bytes(1 << 20))
    with pytest.raises(HandwireError, match="at most"):
        load_model(tmp_path / "bomb")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "model").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "model") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def first_leaf(arrays):
    return np.argmax(arrays["sip_nodes"]["kind"] == 2)


@pytest.mark.parametrize(
    ("kind", "change", "cause"),
    [
        (ColorModel, lambda a: a["context.layers"]["source"].put(2, 9), "impossible"),
        (ColorModel, lambda a: a["context.layers"]["dilation"].put(6, 4), "impossible"),
        (ColorModel, lambda a: a["context.layers"]["stride"].put(3, 2), "does not fit"),
        (ColorModel, lambda a: a["context.layers"]["added"].put(3, 1), "impossible"),
        (ColorModel, lambda a: a["context.layers"]["stride"].put(-1, 2), "wrong size"),
        (ColorModel, lambda a: a["context.layers"]["side"].put(-1, 3), "number of weights"),
        (PoseModel, lambda a: a["sip_nodes"]["left"].put(0, 0), "backwards"),
        (PoseModel, lambda a: a["sip_nodes"]["left"].put(0, 2**31 - 1), "outside"),
        (PoseModel, lambda a: a["sip_nodes"]["kind"].put(0, 1), "repeats a joint"),
        (PoseModel, lambda a: a["sip_nodes"]["joint"].put(first_leaf(a), 21), "impossible joint"),
        (PoseModel, lambda a: a["sip_nodes"]["value"].put(first_leaf(a), 0), "weight"),
        (PoseModel, lambda a: a["sip_roots"].put(1, 0), "parent"),
        (PoseModel, lambda a: a["stage0.probes"].put(0, 22), "probe"),
        (PoseModel, lambda a: a["judge.sizes"].put(1, 5000), "impossible sizes"),
        (PoseModel, lambda a: a["scout.sizes"].put(1, 5), "wrong type or shape"),
        (PoseModel, lambda a: a.update({"stage0.repeats": 10**9}), "times"),
        (PoseModel, lambda a: a["bones"].put(0, -1), "bone"),
        (PoseModel, lambda a: a["guide0.probes"].put(0, 22), "probe"),
        (PoseModel, lambda a: a.update(least_error_mm=-1.0), "least_error_mm"),
    ],
)
def test_a_hostile_network_or_forest_is_refused(tmp_path, kind, change, cause):
    with pytest.raises(HandwireError, match=f"altered.npz: .*{cause}"):
        load_model(altered(shipped_path(kind), change, tmp_path))


def test_a_pose_model_without_a_guide_still_opens_and_works_with_colour(scene, tmp_path):
    def as_first_stored(arrays):
        for name in [name for name in arrays if name.startswith(("guide", "least_error"))]:
            del arrays[name]

    with Tracker(altered(shipped_path(PoseModel), as_first_stored, tmp_path)) as tracker:
        hands = tracker.process(Frame(*scene.render(0.4)[:2], CAMERA)).hands
    assert [hand.joints_from for hand in hands] == ["both", "both"]
    misses_mm = [1000 * hand.joints for hand in hands] - scene.hands(0.4)[0]
    assert np.linalg.norm(misses_mm, axis=2).mean() < 25
