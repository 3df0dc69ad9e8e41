"""Results as a ROS 2 bag in MCAP, with standard message types only."""

import json
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from mcap.writer import Writer
from rosbags.typesys import Stores, get_typestore

from handwire.exports import scene
from handwire.exports.results import Results
from handwire.frame import Frame
from handwire.result import Hand, Result
from handwire_client import ANGLE_NAMES

# Marker's layout is the same from Humble on.
STORE = get_typestore(Stores.ROS2_JAZZY)
TYPES: dict[str, Any] = {
    name.rpartition("/")[2]: kind
    for name, kind in STORE.types.items()
    if name.partition("/")[0]
    in (
        "builtin_interfaces",
        "std_msgs",
        "geometry_msgs",
        "sensor_msgs",
        "tf2_msgs",
        "visualization_msgs",
    )
}
Marker, Point = TYPES["Marker"], TYPES["Point"]
NO_BYTES = np.zeros(0, np.uint8)


def write(results: Results, file: BinaryIO) -> None:
    writer, stamps, channels = Writer(file), scene.Stamps(), dict[str, int]()
    writer.start(profile="ros2")
    for result, frame in results.with_frames():
        time_ns = stamps.of(result)
        for topic, message in _messages(result, frame, TYPES["Time"](*divmod(time_ns, 10**9))):
            name = message.__msgtype__
            if topic not in channels:
                definition = STORE.generate_msgdef(name, ros_version=2)[0].encode()
                schema = writer.register_schema(name, "ros2msg", definition)
                channels[topic] = writer.register_channel(
                    topic, "cdr", schema, {"offered_qos_profiles": ""}
                )
            writer.add_message(
                channels[topic], time_ns, bytes(STORE.serialize_cdr(message, name)), time_ns
            )
    writer.finish()  # type: ignore[no-untyped-call]


def _messages(result: Result, frame: Frame | None, stamp: Any) -> Iterator[tuple[str, Any]]:
    header, (width, height) = TYPES["Header"](stamp, scene.OPTICAL), result.size
    yield "/tf", TYPES["TFMessage"]([_transform(each, stamp) for each in scene.transforms(result)])

    hands = [(name, hand) for name, hand in scene.named_hands(result) if hand.angles is not None]
    names = [f"{name}_{angle}" for name, _ in hands for angle in ANGLE_NAMES]
    angles = np.array([hand.angles for _, hand in hands], float).ravel()
    yield (
        "/hands/joint_states",
        TYPES["JointState"](header, names, angles, np.zeros(0), np.zeros(0)),
    )

    markers = [_marker(header, action=Marker.DELETEALL)]
    for name, hand in scene.named_hands(result):
        markers += _hand_markers(result, name, hand, header)
    yield "/hands/markers", TYPES["MarkerArray"](markers)

    for event in result.events:
        yield "/hands/events", TYPES["String"](json.dumps(event.to_body()))

    matrix, whole = scene.camera_matrix(result), TYPES["RegionOfInterest"](0, 0, 0, 0, False)
    lens = np.zeros(5), matrix.ravel(), np.eye(3).ravel(), np.c_[matrix, np.zeros(3)].ravel()
    yield (
        "/camera/camera_info",
        TYPES["CameraInfo"](header, height, width, "plumb_bob", *lens, 0, 0, whole),
    )
    if frame and frame.color is not None:
        data = np.frombuffer(scene.jpeg(frame), np.uint8)
        yield "/camera/image/compressed", TYPES["CompressedImage"](header, "jpeg", data)
    if frame and frame.depth_mm is not None:
        data = frame.depth_mm.astype("<u2").ravel().view(np.uint8)
        yield "/camera/depth", TYPES["Image"](header, height, width, "16UC1", 0, 2 * width, data)


def _transform(transform: scene.Transform, stamp: Any) -> Any:
    parts = TYPES["Vector3"](*transform.position), TYPES["Quaternion"](*transform.quaternion)
    header = TYPES["Header"](stamp, transform.parent)
    return TYPES["TransformStamped"](header, transform.child, TYPES["Transform"](*parts))


def _hand_markers(result: Result, name: str, hand: Hand, header: Any) -> Iterator[Any]:
    if hand.joints is None:
        return
    ends = scene.bone_ends(result, hand.joints).reshape(-1, 3)
    parts = (Marker.SPHERE_LIST, hand.joints, scene.JOINT_M), (Marker.LINE_LIST, ends, scene.BONE_M)
    for index, (kind, points, size_m) in enumerate(parts):
        yield _marker(
            header,
            ns=name,
            id=index,
            type=kind,
            scale=TYPES["Vector3"](size_m, *[size_m * (kind == Marker.SPHERE_LIST)] * 2),
            color=TYPES["ColorRGBA"](*scene.rgba(hand)),
            points=[Point(*point) for point in points.tolist()],
        )


def _marker(header: Any, **fields: Any) -> Any:
    """Return a marker with blanks for the fields not given, as rosbags has no defaults."""
    blank = {
        **dict.fromkeys(("ns", "texture_resource", "text", "mesh_resource"), ""),
        **dict.fromkeys(("id", "type", "action", "frame_locked", "mesh_use_embedded_materials"), 0),
        **{key: list[Any]() for key in ("points", "colors", "uv_coordinates")},
        "pose": TYPES["Pose"](Point(0, 0, 0), TYPES["Quaternion"](0, 0, 0, 1)),
        "scale": TYPES["Vector3"](0, 0, 0),
        "color": TYPES["ColorRGBA"](0, 0, 0, 0),
        "lifetime": TYPES["Duration"](0, 0),
        "texture": TYPES["CompressedImage"](header, "", NO_BYTES),
        "mesh_file": TYPES["MeshFile"]("", NO_BYTES),
    }
    return Marker(header=header, **blank | fields)
