"""Results in Foxglove's own schemas, for a file or for the viewer's live bridge."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from foxglove import messages as fox
from mcap.writer import Writer

from handwire.exports import scene
from handwire.exports.results import Results
from handwire.frame import Frame
from handwire.result import Hand, Result
from handwire_kernels.arrays import Array

TOPICS: dict[str, Any] = {
    "/tf": fox.FrameTransforms,
    "/hands/scene": fox.SceneUpdate,
    "/hands/annotations": fox.ImageAnnotations,
    "/hands/events": fox.Log,
    "/camera/calibration": fox.CameraCalibration,
    "/camera/image": fox.CompressedImage,
    "/camera/depth": fox.RawImage,
}


def write(results: Results, file: BinaryIO) -> None:
    writer, stamps, channels = Writer(file), scene.Stamps(), dict[str, int]()
    writer.start()
    for result, frame in results.with_frames():
        time_ns = stamps.of(result)
        for topic, message in messages(result, frame, time_ns):
            if topic not in channels:
                schema = TOPICS[topic].get_schema()
                number = writer.register_schema(schema.name, schema.encoding, schema.data)
                channels[topic] = writer.register_channel(topic, "protobuf", number)
            writer.add_message(channels[topic], time_ns, message.encode(), time_ns)
    writer.finish()  # type: ignore[no-untyped-call]


def messages(result: Result, frame: Frame | None, time_ns: int) -> Iterator[tuple[str, Any]]:
    """Yield each message of one frame, with its topic."""
    stamp = fox.Timestamp(*divmod(time_ns, 10**9))
    yield (
        "/tf",
        fox.FrameTransforms(transforms=[_transform(t, stamp) for t in scene.transforms(result)]),
    )
    entities = [_entity(result, *pair, stamp) for pair in scene.named_hands(result)]
    clearing = fox.SceneEntityDeletion(timestamp=stamp, type=fox.SceneEntityDeletionType.All)
    yield "/hands/scene", fox.SceneUpdate(deletions=[clearing], entities=entities)
    yield "/hands/annotations", _annotations(result, stamp)
    for event in result.events:
        text = scene.event_text(event)
        yield "/hands/events", fox.Log(timestamp=stamp, level=fox.LogLevel.Info, message=text)
    matrix = scene.camera_matrix(result)
    calibration = fox.CameraCalibration(
        timestamp=stamp,
        frame_id=scene.OPTICAL,
        width=result.size[0],
        height=result.size[1],
        distortion_model="plumb_bob",
        D=[0.0] * 5,
        K=matrix.ravel().tolist(),
        R=np.eye(3).ravel().tolist(),
        P=np.c_[matrix, np.zeros(3)].ravel().tolist(),
    )
    yield "/camera/calibration", calibration
    if frame:
        data = scene.jpeg(frame)
        yield (
            "/camera/image",
            fox.CompressedImage(timestamp=stamp, frame_id=scene.OPTICAL, data=data, format="jpeg"),
        )
    if frame and frame.depth_mm is not None:
        depth = fox.RawImage(
            timestamp=stamp,
            frame_id=scene.OPTICAL,
            width=result.size[0],
            height=result.size[1],
            encoding="16UC1",
            step=2 * result.size[0],
            data=frame.depth_mm.astype("<u2").tobytes(),
        )
        yield "/camera/depth", depth


def _filled(kind: Any, names: str, values: Any) -> Any:
    """Make one of Foxglove's classes, which take only keywords, from a list of values."""
    return kind(**dict(zip(names, values, strict=True)))


def _transform(transform: scene.Transform, stamp: fox.Timestamp) -> fox.FrameTransform:
    return fox.FrameTransform(
        timestamp=stamp,
        parent_frame_id=transform.parent,
        child_frame_id=transform.child,
        translation=_filled(fox.Vector3, "xyz", transform.position),
        rotation=_filled(fox.Quaternion, "xyzw", transform.quaternion),
    )


def _pose(position: list[float]) -> fox.Pose:
    return fox.Pose(position=_filled(fox.Vector3, "xyz", position), orientation=fox.Quaternion(w=1))


def _entity(result: Result, name: str, hand: Hand, stamp: fox.Timestamp) -> fox.SceneEntity:
    if hand.joints is None:
        return fox.SceneEntity(timestamp=stamp, frame_id=scene.OPTICAL, id=name)
    color, size = (
        _filled(fox.Color, "rgba", scene.rgba(hand)),
        _filled(fox.Vector3, "xyz", [scene.JOINT_M] * 3),
    )
    ends = scene.bone_ends(result, hand.joints).reshape(-1, 3).tolist()
    bones = fox.LinePrimitive(
        type=fox.LinePrimitiveLineType.LineList,
        pose=_pose([0, 0, 0]),
        thickness=scene.BONE_M,
        points=[_filled(fox.Point3, "xyz", end) for end in ends],
        color=color,
    )
    joints = [
        fox.SpherePrimitive(pose=_pose(at), size=size, color=color) for at in hand.joints.tolist()
    ]
    return fox.SceneEntity(
        timestamp=stamp, frame_id=scene.OPTICAL, id=name, spheres=joints, lines=[bones]
    )


def _annotations(result: Result, stamp: fox.Timestamp) -> fox.ImageAnnotations:
    def lines(kind: fox.PointsAnnotationType, points: Array, hand: Hand, fill: float) -> Any:
        # Foxglove counts from a pixel's corner, and handwire from its centre.
        return fox.PointsAnnotation(
            timestamp=stamp,
            type=kind,
            points=[_filled(fox.Point2, "xy", point) for point in (points + 0.5).tolist()],
            outline_color=_filled(fox.Color, "rgba", scene.rgba(hand)),
            fill_color=_filled(fox.Color, "rgba", scene.rgba(hand, fill)),
            thickness=2,
        )

    shapes, texts = [], []
    for hand in result.hands:
        shapes.append(lines(fox.PointsAnnotationType.LineLoop, hand.outline, hand, 0.3))
        if hand.keypoints is not None:
            ends = scene.bone_ends(result, hand.keypoints).reshape(-1, 2)
            shapes.append(lines(fox.PointsAnnotationType.LineList, ends, hand, 0))
        label = fox.TextAnnotation(
            timestamp=stamp,
            position=_filled(fox.Point2, "xy", hand.box[:2]),
            text=f"{hand.side} {hand.id} {hand.gesture or ''}".strip(),
            font_size=result.size[0] / 40,
            text_color=_filled(fox.Color, "rgba", scene.rgba(hand)),
        )
        texts.append(label)
    return fox.ImageAnnotations(timestamp=stamp, points=shapes, texts=texts)
