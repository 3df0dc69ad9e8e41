"""One stream's frames to results: estimators, fusion, view, tracks, analysis."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from handwire.analysis.describe import describe
from handwire.analysis.events import EventDetector
from handwire.estimators.base import Detection, Estimator, Hints, Options, Scene
from handwire.estimators.framing import Framing
from handwire.estimators.motion import MotionWatch
from handwire.estimators.panel import Panel
from handwire.estimators.table import Row
from handwire.frame import Frame, Intrinsics
from handwire.result import Result
from handwire.tracking.fusion import fuse, without_doubtful_depth
from handwire.tracking.rotation_hint import RotationHint
from handwire.tracking.tracks import Tracks
from handwire.tracking.view import ViewJudge

MAX_IDLE_STEP_S = 0.1  # in slower video, every frame is searched


class Pipeline:
    """Holds all that one frame passes on to the next."""

    def __init__(self, options: Options, is_rehearsal: bool = False) -> None:
        self._options = options
        is_ours = options.method == "default"
        self.tracks = Tracks(
            smooth=options.smooth and is_ours,
            hold_sides=is_ours,
            hands_a_side=1 if options.max_hands <= 2 else options.max_hands,
        )
        self.events = EventDetector()
        self._judge = ViewJudge(options.view)
        self._rotation_hint = RotationHint(options.rotate, is_rehearsal or options.view == "facing")
        self._motion_watch = MotionWatch()
        self._framing: Framing | None = None
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._scene = Scene(self._judge.settled_view)
        self._memories: dict[Row, Any] = {}

    def continue_from(self, earlier: "Pipeline") -> None:
        self.tracks.continue_from(earlier.tracks)
        self.events = earlier.events
        if self._options.view == earlier._options.view:
            self._judge = earlier._judge

    def run(self, panel: Panel, frames: Sequence[Frame]) -> Iterator[Result]:
        for (framing, *_), alike in groupby(self._framed(frames), lambda each: each[1:]):
            if framing != self._framing:
                self._framing = framing
                self._start_afresh()
            yield from self._run_alike(panel, [frame for frame, *_ in alike], framing)

    def _framed(self, frames: Sequence[Frame]) -> Iterator[tuple[Any, ...]]:
        framing = self._framing
        for frame in frames:
            framing = Framing.of(frame, self._options.rotate, None if frame.still else framing)
            yield frame, framing, *frame.images

    def _run_alike(self, panel: Panel, frames: list[Frame], framing: Framing) -> Iterator[Result]:
        estimators = panel.estimators_for(frames[0])
        pictures = list(map(framing.upright, frames))
        # Those that are due now and next are likely to be due for the whole batch.
        scenes = self._scene, replace(self._scene, frames=self._scene.frames + 1)
        ahead = (
            [row for row, each in estimators.items() if all(map(each.is_due, scenes))]
            if len(frames) > 1
            else []
        )
        scans = [estimators[row].scan(pictures) for row in ahead]
        for frame, picture, *scanned in zip(frames, pictures, *scans, strict=True):
            if frame.still:
                self.tracks.forget()
                self._judge = ViewJudge(self._options.view)
            elapsed_s = self.tracks.time_since_last(frame.time_s)
            if elapsed_s is None:
                self._start_afresh()
            ready = dict(zip(ahead, scanned, strict=True))
            intrinsics = framing.upright_intrinsics(frame)
            found = self._find(estimators, picture, ready, intrinsics, elapsed_s or 0)
            yield self._result(frame, framing, found, list(estimators.values()))

    def _find(
        self,
        estimators: dict[Row, Estimator],
        picture: Frame,
        scans: dict[Row, Any],
        intrinsics: Intrinsics,
        elapsed_s: float,
    ) -> list[Detection]:
        def detect(row: Row, found: list[Detection]) -> list[Detection]:
            estimator = estimators[row]
            [scan] = [scans[row]] if row in scans else estimator.scan([picture])
            own = Hints(self._scene, self._memories.get(row), found, intrinsics)
            hands, self._memories[row] = estimator.detect(picture, scan, own)
            return hands

        if picture.color is not None:
            motion = self._motion_watch.changed(picture.color, self._scene.empty_frames)
            self._scene = replace(self._scene, motion=motion)
        due = [row for row, each in estimators.items() if each.is_due(self._scene)]
        found: list[Detection] = []
        for row in due:
            if not row.completes:
                found = fuse(found, detect(row, found), picture.size[0])
        if picture.color is not None:
            found = [each for each in found if each.mask or each.poses]
            found = without_doubtful_depth(found, picture.color)
            self._rotation_hint.watch(found, picture.still)
            found = self._judge.choose(found, picture.size[0], elapsed_s)
            if self._options.estimate == "joints":
                found = [_without_mask(each) for each in found if each.poses]
        found = found[: self._options.max_hands]
        for row in due:
            if row.completes:
                found = detect(row, found)
        judge, scene = self._judge, self._scene
        empty = 0 if found or elapsed_s > MAX_IDLE_STEP_S else scene.empty_frames + 1
        self._scene = Scene(
            judge.settled_view, scene.frames + 1, len(found), judge.strangers, empty
        )
        return found

    def _result(
        self, frame: Frame, framing: Framing, found: list[Detection], estimators: list[Estimator]
    ) -> Result:
        skeleton = next((each for each in estimators[::-1] if each.joint_names), Estimator)
        camera = framing.source_intrinsics(frame)
        tracked = self.tracks.follow(
            list(map(framing.in_source, found)),
            frame.size[0],
            frame.time_s,
            camera,
            frame.camera_to_world,
            frame.still,
        )
        hands = [
            describe(each, frame, skeleton.joint_names, self._options.mirrored) for each in tracked
        ]
        hands = [hand for hand in hands if hand.confidence >= (self._options.min_confidence or 0)]
        view = None if frame.color is None else self._judge.view
        # A camera that faces you has its left on your right, unless its picture is mirrored.
        known = view or self._options.view  # depth alone cannot tell the view
        right = -1 if (known == "facing") != self._options.mirrored else 1
        to_user = framing.turn[:2, :2].T * (right, 1)
        if frame.still:
            events = self.events.finish()
        else:
            events = self.events.follow(hands, frame.index, frame.time_s, to_user, known == "worn")
        return Result(
            frame.index,
            frame.time_s,
            frame.size,
            sorted(hands, key=lambda hand: (hand.side, hand.id)),
            skeleton.joint_names,
            skeleton.bones if skeleton.joint_names else (),
            file=frame.file_name,
            intrinsics=camera,
            intrinsics_assumed=not frame.intrinsics,
            view=view,
            events=events,
            clock=frame.clock,
            start_time=frame.start_time,
            camera_to_world=None
            if frame.camera_to_world is None
            else frame.camera_to_world.tolist(),
        )


def _without_mask(found: Detection) -> Detection:
    """Keep what the mask said of the side."""
    return Detection(found.poses["left"].centre, None, found.poses, found.leftness)
