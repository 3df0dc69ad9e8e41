"""Results as a Rerun recording."""

import shutil
import tempfile
from pathlib import Path
from typing import BinaryIO

import numpy as np
import rerun

from handwire.exports import scene
from handwire.exports.results import Results
from handwire.frame import Frame
from handwire.result import Hand, Result
from handwire_client import ANGLE_NAMES

CAMERA, IMAGE = "world/camera", "world/camera/image"


def write(results: Results, file: BinaryIO) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path, recording = Path(folder, "results.rrd"), rerun.RecordingStream("handwire")
        recording.save(path)  # it takes only a path
        try:
            _log_all(recording, results)
        finally:
            recording.disconnect()
        with path.open("rb") as written:
            shutil.copyfileobj(written, file)


def _log_all(recording: rerun.RecordingStream, results: Results) -> None:
    recording.send_recording_name(results.source_name)
    shown: set[str] = set()
    for index, (result, frame) in enumerate(results.with_frames()):
        if not index and not result.camera_to_world:  # a user's world has an up of its own
            recording.log("world", rerun.ViewCoordinates.RDF, static=True)
        recording.set_time("frame", sequence=result.frame)
        recording.set_time("time", duration=result.time)
        _log_camera(recording, result, frame)
        hands = dict(scene.named_hands(result))
        with_joints = {name for name, hand in hands.items() if hand.joints is not None}
        paths = {f"{IMAGE}/{name}" for name in hands} | {f"{CAMERA}/{name}" for name in with_joints}
        for gone in shown - paths:
            recording.log(gone, rerun.Clear(recursive=True))
        shown = paths
        for name, hand in hands.items():
            _log_hand(recording, result, name, hand)
        for event in result.events:
            text = " ".join(filter(None, (event.side, event.type, event.name)))
            recording.log("events", rerun.TextLog(text))


def _log_camera(recording: rerun.RecordingStream, result: Result, frame: Frame | None) -> None:
    if result.camera_to_world:
        pose = np.array(result.camera_to_world)
        recording.log(CAMERA, rerun.Transform3D(translation=pose[:3, 3], mat3x3=pose[:3, :3]))
    # Rerun counts from a pixel's corner, and handwire from its centre.
    matrix = scene.camera_matrix(result) + np.outer((0.5, 0.5, 0), (0, 0, 1))
    lens = rerun.Pinhole(image_from_camera=matrix, resolution=result.size, image_plane_distance=0.1)
    recording.log(IMAGE, lens)
    if frame:
        recording.log(
            IMAGE, rerun.EncodedImage(contents=scene.jpeg(frame), media_type="image/jpeg")
        )


def _log_hand(recording: rerun.RecordingStream, result: Result, name: str, hand: Hand) -> None:
    color = np.round(255 * np.array(scene.rgba(hand))).astype(np.uint8)
    lines = [np.vstack([hand.outline, hand.outline[:1]]) + 0.5]
    if hand.keypoints is not None:
        lines += list(scene.bone_ends(result, hand.keypoints) + 0.5)
    recording.log(f"{IMAGE}/{name}", rerun.LineStrips2D(lines, colors=color))
    if hand.joints is not None:
        bones = scene.bone_ends(result, hand.joints)
        recording.log(
            f"{CAMERA}/{name}/joints",
            rerun.Points3D(hand.joints, colors=color, radii=scene.JOINT_M / 2),
        )
        recording.log(
            f"{CAMERA}/{name}/bones",
            rerun.LineStrips3D(bones, colors=color, radii=scene.BONE_M / 2),
        )
    if hand.angles is not None:
        recording.log(
            f"angles/{name}", rerun.Scalars(hand.angles), rerun.SeriesLines(names=list(ANGLE_NAMES))
        )
