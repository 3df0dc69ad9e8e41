"""Where frames come from, each named by one SOURCE string."""

from os import PathLike
from pathlib import Path

from handwire.errors import about, require
from handwire.frame import Intrinsics, check_size, checked_intrinsics
from handwire.sources.address import Address, locate
from handwire.sources.base import FileSource, LiveSource

Source = FileSource | LiveSource


def open_source(
    source: str | PathLike[str],
    *,
    fps: float | None = None,
    intrinsics: str | Intrinsics | None = None,
    depth_unit_mm: float = 1.0,
    endpoint: str | None = None,
) -> Source:
    """`fps` makes a folder's images a video, and `intrinsics` says that they are depth.

    `endpoint` is that of the service to which frames are pushed.
    """
    address = locate(source)
    if address.size:
        with about(address.label):
            check_size(*address.size)
    # Each kind imports only its own libraries: that shortens start-up.
    match address.kind:
        case "path":
            camera = checked_intrinsics(intrinsics) if intrinsics else None
            return _open_path(address, fps, camera, depth_unit_mm)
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

            return open_url(address)
        case "pupil":
            from handwire.sources.pupil import PupilCapture

            return PupilCapture(address)
        case "push":
            from handwire.sources.pushed import PushedFrames

            return PushedFrames(address, endpoint, intrinsics)


def _open_path(
    address: Address, fps: float | None, intrinsics: Intrinsics | None, depth_unit_mm: float
) -> FileSource:
    from handwire.images import IMAGE_SUFFIXES

    path = Path(address.target)
    suffix = path.suffix.lower()
    with about(path):
        require(path.exists(), "no such file or folder")
        require(path.is_dir() or path.is_file(), "not a regular file or a folder")
    if path.is_dir() and any(path.joinpath(f"world.{end}").exists() for end in ("mp4", "mjpeg")):
        from handwire.sources.pupil import PupilRecording

        return PupilRecording(path)
    if path.is_dir() or suffix in IMAGE_SUFFIXES:
        from handwire.sources.stills import ImageFiles

        return ImageFiles(path, fps, intrinsics, depth_unit_mm)
    if suffix in (".bag", ".db3"):
        from handwire.sources.realsense import RealSenseFile

        return RealSenseFile(address)
    if suffix == ".mcap":
        from handwire.sources.recorded import RecordedFrames

        return RecordedFrames(path, address.stream)
    require(
        not intrinsics, f"{path}: a video is colour and cannot be depth; leave out --intrinsics"
    )
    from handwire.sources.video import VideoFile

    return VideoFile(path)
