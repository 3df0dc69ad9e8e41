"""Where frames come from, each named by one SOURCE string."""

from os import PathLike
from pathlib import Path

from handwire.errors import about, require
from handwire.frame import Intrinsics, check_size, checked_intrinsics
from handwire.sources.address import Address, locate
from handwire.sources.base import FileSource, LiveSource
from handwire.sources.cameras import CameraPoses, intrinsics_in

Source = FileSource | LiveSource

MAX_POSES_DELAY_S = 3600


def open_source(
    source: str | PathLike[str],
    *,
    fps: float | None = None,
    intrinsics: str | Intrinsics | None = None,
    depth_unit_mm: float | None = None,
    endpoint: str | None = None,
    poses: str | PathLike[str] | None = None,
) -> Source:
    """Open a camera or a file. What a file holds decides whether it is colour or depth.

    `fps` makes a folder's images a video. `intrinsics` are for frames that bring none of their
    own. `endpoint` is that of the service to which frames are pushed. `poses` is a file of the
    camera's poses over time.
    """
    address = locate(source)
    if address.size:
        with about(address.label):
            check_size(*address.size)
    opened = _open(address, fps, depth_unit_mm, endpoint)
    if intrinsics:
        opened.intrinsics = checked_intrinsics(intrinsics)
    elif address.kind == "path" and Path(address.target).is_dir():
        opened.intrinsics = intrinsics_in(Path(address.target))
    opened.poses = CameraPoses(Path(poses)) if poses else None
    if isinstance(opened, FileSource):
        first_s = opened.sample.time_s  # reading it makes a bad file fail before anything starts
        if opened.poses:
            start_s, end_s = opened.poses.times_s[[0, -1]].tolist()
            require(
                start_s - MAX_POSES_DELAY_S < first_s <= end_s,
                f"{poses}: its times, {start_s:.1f} to {end_s:.1f}, are not on the clock of "
                f"{address.label}, which starts at {first_s:.1f}",
            )
    return opened


def _open(
    address: Address, fps: float | None, depth_unit_mm: float | None, endpoint: str | None
) -> Source:
    # Each kind imports only its own libraries: that shortens start-up.
    match address.kind:
        case "path":
            return _open_path(address, fps, depth_unit_mm)
        case "generated":
            from handwire.sources.generated import GeneratedScene

            return GeneratedScene(address.name, int(address.target) if address.target else None)
        case "webcam":
            from handwire.sources.webcam import Webcam

            return Webcam(address)
        case "realsense":
            from handwire.sources.realsense import RealSenseCamera

            return RealSenseCamera(address)
        case "network":
            from handwire.sources.network import open_url

            return open_url(address, depth_unit_mm)
        case "pupil":
            from handwire.sources.pupil import PupilCapture

            return PupilCapture(address)
        case "push":
            from handwire.sources.pushed import PushedFrames

            return PushedFrames(address, endpoint)


def _open_path(address: Address, fps: float | None, depth_unit_mm: float | None) -> FileSource:
    from handwire.support.images import ARRAY_SUFFIX, IMAGE_SUFFIXES

    path = Path(address.target)
    suffix = path.suffix.lower()
    with about(path):
        require(path.exists(), "no such file or folder")
        require(path.is_dir() or path.is_file(), "not a regular file or a folder")
    if path.is_dir() and any(path.joinpath(f"world.{end}").exists() for end in ("mp4", "mjpeg")):
        from handwire.sources.pupil import PupilRecording

        return PupilRecording(path)
    if path.is_dir() or suffix in (*IMAGE_SUFFIXES, ARRAY_SUFFIX):
        from handwire.sources.stills import ImageFiles

        return ImageFiles(path, fps, depth_unit_mm)
    if suffix in (".bag", ".db3"):
        from handwire.sources.realsense import RealSenseFile

        return RealSenseFile(address)
    if suffix == ".mcap":
        from handwire.sources.recorded import RecordedFrames

        return RecordedFrames(path, address.stream)
    from handwire.sources.video import VideoFile

    return VideoFile(path, depth_unit_mm)
