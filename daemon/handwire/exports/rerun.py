"""Results as a Rerun recording, with a layout that shows the 3D hands, the picture and the angles.

Results are written in groups, a column at a time, which is several times as fast as row by row.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
import rerun
from rerun import blueprint

from handwire.errors import HandwireError
from handwire.exports import scene
from handwire.exports.results import Results
from handwire.frame import Frame
from handwire.result import Hand, Result
from handwire_client import ANGLE_NAMES

WORLD, CAMERA, IMAGE = "world", "world/camera", "world/camera/image"
GROUP_FRAMES = 256
NO_ANGLES = np.full(len(ANGLE_NAMES), np.nan)  # it leaves a gap in the plot


def write(results: Results, file: BinaryIO) -> None:
    rerun.set_strict_mode(True)  # or it would only warn of what it cannot store
    recording = rerun.RecordingStream("handwire")
    try:
        recording.save(file.name, default_blueprint=_layout())  # it takes only a path
        recording.send_recording_name(results.source_name)
        writer = _Writer(recording)
        stamped = writer.logging_frames(results.with_frames())
        while group := list(islice(stamped, GROUP_FRAMES)):
            writer.send_hands(group)
            recording.flush()  # so that nothing piles up in memory
    except RuntimeError as error:
        raise HandwireError(f"Rerun cannot write the file: {error}") from error
    finally:
        recording.disconnect()


def _layout() -> Any:
    return blueprint.Blueprint(
        blueprint.Grid(
            blueprint.Spatial3DView(origin=WORLD, name="Hands"),
            blueprint.Spatial2DView(origin=IMAGE, name="Picture"),
            blueprint.TimeSeriesView(
                origin="angles",
                name="Angles, in radians",
                plot_legend=blueprint.PlotLegend(visible=False),
            ),
            blueprint.TextLogView(origin="events", name="Events"),
            grid_columns=2,
        ),
        blueprint.TimePanel(timeline="time", state="collapsed"),
        collapse_panels=True,
    )


class _Writer:
    def __init__(self, recording: rerun.RecordingStream) -> None:
        self._recording = recording
        self._time_kind = ""
        self._lens: object = None  # the last one logged
        self._shown: set[str] = set()  # the hands of the last group

    def _time(self, time_ns: Any) -> dict[str, Any]:
        unit = "datetime64[ns]" if self._time_kind == "timestamp" else "timedelta64[ns]"
        return {self._time_kind: np.array(time_ns).astype(unit)[()]}

    def logging_frames(
        self, pairs: Iterator[tuple[Result, Frame | None]]
    ) -> Iterator[tuple[Result, int]]:
        """Log each camera, picture and event at once, and yield the result with its time in ns."""
        recording, stamps = self._recording, scene.Stamps(uses_start_time=False)
        for result, frame in pairs:
            if not self._time_kind:
                self._time_kind = "timestamp" if result.clock == "unix" else "duration"
                if not result.camera_to_world:  # a user's world has an up of its own
                    recording.log(WORLD, rerun.ViewCoordinates.RDF, static=True)
            time_ns = stamps.of(result)
            recording.set_time("frame", sequence=result.frame)
            recording.set_time("time", **self._time(time_ns))
            self._log_camera(result, frame)
            for event in result.events:
                recording.log("events", rerun.TextLog(scene.event_text(event)))
            yield result, time_ns

    def _log_camera(self, result: Result, frame: Frame | None) -> None:
        log = self._recording.log
        if result.camera_to_world:
            pose = np.array(result.camera_to_world)
            log(CAMERA, rerun.Transform3D(translation=pose[:3, 3], mat3x3=pose[:3, :3]))
        if (result.size, result.intrinsics) != self._lens:
            self._lens = result.size, result.intrinsics
            # Rerun counts from a pixel's corner, and handwire from its centre.
            matrix = scene.camera_matrix(result) + np.outer((0.5, 0.5, 0), (0, 0, 1))
            lens = {"image_from_camera": matrix, "resolution": result.size}
            log(IMAGE, rerun.Pinhole(**lens, image_plane_distance=0.1))
        if frame and frame.color is not None:
            log(IMAGE, rerun.EncodedImage(contents=scene.jpeg(frame), media_type="image/jpeg"))
        if frame and frame.depth_mm is not None:
            log(f"{IMAGE}/depth", rerun.DepthImage(frame.depth_mm, meter=1000, draw_order=-20))

    def send_hands(self, group: list[tuple[Result, int]]) -> None:
        results, times_ns = zip(*group, strict=True)
        self._times = [
            rerun.TimeColumn("frame", sequence=[result.frame for result in results]),
            rerun.TimeColumn("time", **self._time(times_ns)),
        ]
        by_name = [dict(scene.named_hands(result)) for result in results]
        examples = {name: hand for hands in by_name for name, hand in hands.items()}
        for name in examples.keys() - self._shown:
            self._log_style(name, examples[name])
        # A hand that has gone gets empty rows, which clear it.
        for name in sorted(examples.keys() | self._shown):
            self._send_hand(name, results, [hands.get(name) for hands in by_name])
        self._shown = set(examples)

    def _log_style(self, name: str, hand: Hand) -> None:
        color = np.round(255 * np.array(scene.rgba(hand))).astype(np.uint8)
        styles = {
            f"{IMAGE}/{name}/outline": rerun.LineStrips2D.from_fields(colors=color),
            f"{IMAGE}/{name}/bones": rerun.LineStrips2D.from_fields(colors=color),
            f"{CAMERA}/{name}/joints": rerun.Points3D.from_fields(
                colors=color, radii=scene.JOINT_M / 2
            ),
            f"{CAMERA}/{name}/bones": rerun.LineStrips3D.from_fields(
                colors=color, radii=scene.BONE_M / 2
            ),
            f"angles/{name}": rerun.SeriesLines(names=[f"{name}_{each}" for each in ANGLE_NAMES]),
        }
        for path, style in styles.items():
            self._recording.log(path, style, static=True)

    def _send_hand(self, name: str, results: tuple[Result, ...], hands: list[Hand | None]) -> None:
        def values(key: str) -> list[Any]:
            return [getattr(hand, key, None) for hand in hands]

        def bones(key: str, shift: float) -> list[Any]:
            return [
                None if points is None else scene.bone_ends(result, points) + shift
                for result, points in zip(results, values(key), strict=True)
            ]

        loops = [hand and [np.vstack([hand.outline, hand.outline[:1]]) + 0.5] for hand in hands]
        self._send(f"{IMAGE}/{name}/outline", rerun.LineStrips2D, "strips", loops)
        self._send(f"{IMAGE}/{name}/bones", rerun.LineStrips2D, "strips", bones("keypoints", 0.5))
        self._send(f"{CAMERA}/{name}/bones", rerun.LineStrips3D, "strips", bones("joints", 0))
        self._send(f"{CAMERA}/{name}/joints", rerun.Points3D, "positions", values("joints"))
        angles = [NO_ANGLES if each is None else each for each in values("angles")]
        self._send(f"angles/{name}", rerun.Scalars, "scalars", angles)

    def _send(self, path: str, kind: Any, field: str, rows: list[Any]) -> None:
        """Send a row of items, or None, for each time of the group."""
        present = [row for row in rows if row is not None]
        are_arrays = present and isinstance(present[0], np.ndarray)
        items = np.concatenate(present) if are_arrays else [item for row in present for item in row]
        lengths = [0 if row is None else len(row) for row in rows]
        columns = kind.columns(**{field: items}).partition(lengths)
        self._recording.send_columns(path, self._times, columns)
