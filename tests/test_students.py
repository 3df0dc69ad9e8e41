"""The trainer of the follower and the scout."""

from contextlib import closing

import numpy as np
import pytest

from handwire.estimators.joints.model import FOLLOWER_PIXELS, JointModel
from handwire.models.store import shipped_model
from handwire_kernels.cpu import CpuBackend
from handwire_kernels.network_layout import LINEAR

torch = pytest.importorskip("torch", reason="needs the train extra")

from handwire.training.joints import follower_task, scout_task  # noqa: E402
from handwire.training.networks import students  # noqa: E402
from handwire.training.networks.lessons import Lessons  # noqa: E402
from handwire.training.networks.untrained import untrained  # noqa: E402
from rendered_hands import rendered_hand  # noqa: E402


def grey_squares(random):
    levels = random.integers(0, 256, 8)
    return [np.broadcast_to(levels.astype("u1")[:, None, None, None], (8, 4, 4, 3)), levels / 255]


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_student_learns_from_other_processes_and_runs_without_its_norms(monkeypatch):
    ticks = iter(range(1000))
    monkeypatch.setattr(students, "monotonic", lambda: next(ticks))  # a step takes a second
    monkeypatch.setattr(students, "WARM_UP_STEPS", 5)
    torch.manual_seed(0)
    layers = students.Layers()
    layers.add(8, 4, 4)
    layers.add_block(8, 16)
    layers.add(1, activation=LINEAR)

    def loss(run, pictures, levels):
        return (run(pictures)[0].flatten() - levels).abs().mean()

    with closing(Lessons(grey_squares, lambda *kept: kept, "cpu", 1, 2, 20)) as lessons:
        network = students.taught(untrained(layers), lessons, loss, 64, 400, "cpu")
        assert lessons.made > 20 * 16  # so some were replaced
    pictures, levels = grey_squares(np.random.default_rng(10_000))
    [answers] = CpuBackend().network(network).run(pictures.copy())
    assert answers.ravel() == pytest.approx(levels, abs=0.1)


def test_labels_move_with_a_bent_picture():
    torch.manual_seed(0)
    rgb = torch.zeros(8, 224, 224, 3, dtype=torch.uint8)
    rgb[:, 60:68, 150:158] = 255
    points = torch.tensor([154 / 224 - 0.5, 64 / 224 - 0.5, 0]).expand(16, 21, 3)
    pictures, moved, _ = follower_task._bent(rgb, points, points)
    found = torch.stack([(each[..., 0] > 100).nonzero().float().mean(0) for each in pictures])
    expected = (moved[:, 0, :2].flip(1) + 0.5) * FOLLOWER_PIXELS - 0.5
    assert (found - expected).abs().max() < 0.8 < expected.std(0).min()


def test_the_scout_is_taught_a_palm_where_the_detector_sees_one():
    bgr, keypoints, _ = rendered_hand()
    picture = torch.tensor(bgr[None, ::3, 80:560:3].copy())
    _, [wanted] = scout_task.scout_teaching(shipped_model(JointModel), "cpu")(picture)
    palm = (keypoints[[0, 9]].mean(axis=0) - (80, 0)) / 3 / 16
    assert len(cells := (wanted > 0.5).nonzero().numpy()) > 0
    assert np.abs(cells[:, ::-1] + 0.5 - palm).max() < 2
