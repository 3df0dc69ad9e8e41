import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from handwire.datasets.keypoints import read_keypoint_set
from handwire.errors import HandwireError
from handwire.estimators.joints.crops import extent, separation
from handwire.estimators.joints.estimator import JointEstimator
from handwire.estimators.joints.model import JointModel
from handwire.evaluation.keypoints import FoundHand, aligned_error, score_keypoints
from handwire.models.store import shipped_model
from handwire_kernels.cpu import CpuBackend
from rendered_hands import rendered_hand


@pytest.fixture
def coco(tmp_path):
    """One right hand, with no label on the tip of its little finger."""
    bgr, keypoints, _ = rendered_hand()
    (tmp_path / "images").mkdir()
    cv2.imwrite(str(tmp_path / "images/é.png"), bgr)
    triples = np.column_stack([keypoints, [2] * 20 + [0]])
    return {
        "images": [{"id": 7, "file_name": "é.png"}],
        "annotations": [{"image_id": 7, "category_id": 0, "keypoints": triples.ravel().tolist()}],
        "categories": [{"id": 0, "name": "Right hand"}],
    }


def saved(coco, folder, encoding="utf-8"):
    (folder / "hands.json").write_text(json.dumps(coco, ensure_ascii=False), encoding)
    return folder / "hands.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_coco_keypoints_are_read_with_their_side_and_gaps(coco, tmp_path, encoding):
    (clip,) = read_keypoint_set(saved(coco, tmp_path, encoding))
    ((frame, (hand,)),) = clip.frames()
    assert frame.still and frame.size == (640, 480)
    assert hand.side == "right"
    assert hand.keypoints[:20] == pytest.approx(rendered_hand()[1][:20])
    assert np.isnan(hand.keypoints[20]).all()


@pytest.mark.parametrize(
    ("part", "change", "cause"),
    [
        ("annotations", {"keypoints": [0] * 51}, "63 numbers; one in image 7 has 51"),
        ("annotations", {"keypoints": ["a"] * 63}, "annotations.0.keypoints.0"),
        ("annotations", {"keypoints": []}, "no annotation has keypoints"),
        ("annotations", {"image_id": 8}, "no image has the id 8"),
        ("images", {"file_name": "gone.png"}, "'gone.png' is neither beside it"),
    ],
)
def test_a_bad_coco_file_is_refused_with_its_cause(coco, tmp_path, part, change, cause):
    coco[part][0] |= change
    with pytest.raises(HandwireError, match=cause):
        read_keypoint_set(saved(coco, tmp_path))


def test_labels_must_match_the_pictures(coco, tmp_path):
    np.savez(tmp_path / "labels.npz", uv=np.zeros((2, 21, 2)))
    with pytest.raises(HandwireError, match="2 rows of labels for 1 pictures"):
        read_keypoint_set(tmp_path)
    (tmp_path / "labels.npz").write_text("no")
    with pytest.raises(HandwireError, match=r"not a readable \.npz"):
        read_keypoint_set(tmp_path)


def test_alignment_forgives_a_similarity_but_not_a_mirror_image():
    joints = np.random.default_rng(0).normal(size=(21, 3))
    moved = 3 * Rotation.from_rotvec([1, 2, 0.5]).apply(joints) + 5
    assert aligned_error(moved, joints) == pytest.approx(0, abs=1e-9)
    assert aligned_error(moved * (1, 1, -1), joints) > 0.5


def test_a_video_is_scored_by_side_on_hands_that_are_in_view_and_surely_labelled(tmp_path):
    bgr, keypoints, joints = rendered_hand()
    video = cv2.VideoWriter(
        str(tmp_path / "a.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 30, (640, 480)
    )
    for _ in range(4):
        video.write(bgr)
    video.release()
    confidence = np.ones((4, 2, 21))
    confidence[3] = 0.2
    uv = np.tile([keypoints - 400, keypoints], (4, 1, 1, 1))  # the left hand is out of view
    xyz_mm = np.tile(1000 * joints, (4, 2, 1, 1))
    np.savez(tmp_path / "a.npz", uv=uv, xyz_mm=xyz_mm, confidence=confidence)
    near = FoundHand(keypoints + np.array([3, 4]), 1.1 * joints, "right")
    answers = [[near], [replace(near, side="left")], [replace(near, keypoints=keypoints + 150)], []]

    def find_hands(frames):
        return [answers[frame.index] for frame in frames]

    assert score_keypoints(find_hands, read_keypoint_set(tmp_path)).to_dict() == pytest.approx(
        {
            "hands": 3,
            "found": 1 / 3,
            "found_either_side": 2 / 3,
            "error_2d": 5 / extent(keypoints),
            "error_3d_mm": 0,
            "distance_error": 0.1,
        },
        abs=1e-9,
    )


def test_fine_tuning_learns_a_users_labels_and_resumes(coco, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    from handwire.training.joints import landmark_task, palm_task
    from handwire.training.joints.fine_tuning import fine_tune
    from handwire.training.networks import anchored, checkpoints

    monkeypatch.setattr(checkpoints, "CHECKPOINT_EVERY", 5)
    monkeypatch.setattr(anchored, "WARM_UP_STEPS", 1)
    monkeypatch.setattr(landmark_task, "BATCH", 4)
    monkeypatch.setattr(palm_task, "BATCH", 1)
    coco["annotations"][0]["keypoints"][1] += 25  # this user puts the wrist farther down the arm
    clips = read_keypoint_set(saved(coco, tmp_path))
    start = shipped_model(JointModel)
    steps = []

    def interrupted(stage, done, total):
        if (stage, done) == ("fast", 7):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fine_tune(start, clips, tmp_path / "work", 20, interrupted)
    tuned = fine_tune(start, clips, tmp_path / "work", 20, lambda *step: steps.append(step[:2]))
    assert steps[:2] == [("reading", 1), ("fast", 6)]

    bgr, keypoints, _ = rendered_hand()
    before, after = (
        JointEstimator(model, CpuBackend()).estimate(bgr).hands[0].keypoints
        for model in (start, tuned)
    )
    assert after[0, 1] > before[0, 1] + 2
    assert separation(after, keypoints) < 0.12
