"""Depth data sets: the ICVL, CVAR, MSRA and NYU layouts, and any skeleton laid out like them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from handwire.datasets.pose_labels import read_labels, read_lines
from handwire.errors import HandwireError, about, require
from handwire.estimators.anatomy import DIGITS
from handwire.frame import Frame, Intrinsics, check_size, checked_intrinsics
from handwire.result import Side
from handwire.support.camera import to_camera
from handwire.support.images import depth_in_mm, open_image
from handwire_kernels.arrays import F64, U16

CVAR_CAMERA = (224.5, 230.5, 160.0, 120.0)
ICVL_CAMERA = (240.99, 240.96, 160.0, 120.0)
MSRA_CAMERA = (241.42, 241.42, 160.0, 120.0)
NYU_CAMERA = (588.03, 587.07, 320.0, 240.0)

# Names match the shipped model's only where the joints do: `eval` scores those in common.
_FINGERS = tuple(f"{digit}_{part}" for digit in DIGITS[1:] for part in ("mcp", "pip", "dip", "tip"))
CVAR_JOINTS = ("palm_base", *_FINGERS, "thumb_base", "thumb_mcp", "thumb_ip", "thumb_tip")
MSRA_JOINTS = ("wrist", *CVAR_JOINTS[1:])
ICVL_JOINTS = ("palm", *(f"{digit}_{part}" for digit in DIGITS for part in ("root", "mid", "tip")))


@dataclass(frozen=True)
class PoseExample:
    path: Path
    joints_mm: F64  # (joints, 3) in camera space
    camera: Intrinsics
    side: Side  # as imaged
    read: Callable[[Path, float], U16]
    unit_mm: float = 1.0

    @property
    def name(self) -> str:
        return f"{self.path.parent.name}/{self.path.stem}"

    def frame(self) -> Frame:
        depth_mm = self.read(self.path, self.unit_mm)
        with about(self.path):
            return Frame(depth_mm=depth_mm, intrinsics=self.camera, still=True)


@dataclass(frozen=True)
class PoseDataset:
    joint_names: tuple[str, ...]
    examples: list[PoseExample]


@dataclass(frozen=True)
class Overrides:
    """What the user says of the data, in place of what its layout implies."""

    intrinsics: Intrinsics | None = None
    side: Side | None = None
    depth_unit_mm: float = 1.0

    @classmethod
    def given(cls, intrinsics: str | None, side: Side | None, depth_unit_mm: float) -> "Overrides":
        return cls(checked_intrinsics(intrinsics) if intrinsics else None, side, depth_unit_mm)


def label_files(path: Path) -> list[Path]:
    """Return the label files of a folder or of its sequences: none if it is no pose data set."""
    if path.is_file():
        return [path]
    if (path / "frames").is_dir() and (path / "masks").is_dir():
        return []
    for prefix in ("", "*/", "*/*/"):
        patterns = ("joint.txt", "labels.txt", "test_seq_*.txt", "joint_data.mat")
        if found := [file for pattern in patterns for file in sorted(path.glob(prefix + pattern))]:
            return found
    return []


def read_pose_datasets(paths: Iterable[Path], overrides: Overrides) -> PoseDataset:
    parts: list[PoseDataset] = []
    for path in paths:
        require(path.exists(), f"{path}: no such file or folder")
        files = label_files(path)
        require(files, f"{path}: no joint.txt, labels.txt, test_seq_N.txt or joint_data.mat here")
        for file in files:
            parts.append((_read_nyu if file.suffix == ".mat" else _read_text)(file, overrides))
            require(
                parts[-1].joint_names == parts[0].joint_names,
                f"{file}: its skeleton differs from the first's",
            )
    return PoseDataset(parts[0].joint_names, [each for part in parts for each in part.examples])


def _read_text(file: Path, overrides: Overrides) -> PoseDataset:
    labels, folder = read_labels(file), file.parent
    joints = labels.values.shape[1]
    if not any(labels.names) and joints == len(MSRA_JOINTS):
        camera, side = overrides.intrinsics or MSRA_CAMERA, overrides.side or "right"
        examples = [  # MSRA's y points up, and its z at the camera
            PoseExample(
                folder / f"{index:06d}_depth.bin", pose * (1, -1, -1), camera, side, _read_msra
            )
            for index, pose in enumerate(labels.values)
        ]
        return PoseDataset(MSRA_JOINTS, examples)

    require(all(labels.names), f"{file}: each line must start with the name of a .png file")
    require((labels.values[..., 2].mean(axis=1) > 0).all(), f"{file}: a hand has no positive depth")
    is_icvl = joints == len(ICVL_JOINTS) and (
        file.stem.startswith("test_seq") or (folder / "Depth").is_dir()
    )
    is_cvar = joints == len(CVAR_JOINTS) and "CVAR/" in labels.names[0]
    known = overrides.intrinsics or (ICVL_CAMERA if is_icvl else CVAR_CAMERA if is_cvar else None)
    if known is None:
        raise HandwireError(
            f"{file}: this data set's camera is unknown: give --intrinsics FX,FY,CX,CY"
        )
    side = overrides.side or ("left" if is_icvl else "right")
    examples = [
        PoseExample(_locate(folder, name), pose, known, side, _read_png, overrides.depth_unit_mm)
        for name, pose in zip(labels.names, to_camera(labels.values, known), strict=True)
    ]
    names = ICVL_JOINTS if is_icvl else CVAR_JOINTS if is_cvar else _own_names(folder, joints)
    return PoseDataset(names, examples)


def _locate(folder: Path, name: str) -> Path:
    """Find a label's image. ICVL's paths start from `Depth/`; CVAR's have only the name right."""
    places = (folder / "Depth" / name, folder / name)
    return next((place for place in places if place.exists()), folder / PurePosixPath(name).name)


def _own_names(folder: Path, joints: int) -> tuple[str, ...]:
    file = folder / "joint_names.txt"
    if not file.exists():
        return tuple(f"joint_{index}" for index in range(joints))
    with about(file):
        names = tuple(line for _, line in read_lines(file))
        require(
            len(set(names)) == len(names) == joints,
            f"expected {joints} different names, one a line",
        )
    return names


def _read_nyu(file: Path, overrides: Overrides) -> PoseDataset:
    """Read the frames of the frontal camera only."""
    from scipy.io import loadmat

    with about(file):
        try:
            contents = loadmat(file, variable_names=["joint_uvd", "joint_names"])
            pixels = np.asarray(contents["joint_uvd"], float)[0]
            names = tuple(
                str(np.ravel(name)[0]).strip() for name in contents["joint_names"].ravel()
            )
        except Exception as error:  # SciPy raises many kinds for a damaged file
            raise HandwireError(f"not NYU's joint_data.mat ({error!r})") from error
        require(
            pixels.shape[1:] == (len(names), 3) and len(pixels) and np.isfinite(pixels).all(),
            "joint_uvd does not hold u, v and depth for each of joint_names",
        )
    camera, side = overrides.intrinsics or NYU_CAMERA, overrides.side or "right"
    examples = [
        PoseExample(file.parent / f"depth_1_{number:07d}.png", pose, camera, side, _read_nyu_png)
        for number, pose in enumerate(to_camera(pixels, camera), start=1)
    ]
    return PoseDataset(names, examples)


def _read_png(path: Path, unit_mm: float) -> U16:
    image = open_image(path)
    with about(path):
        return depth_in_mm(image, unit_mm)


def _read_nyu_png(path: Path, _: float) -> U16:
    """Read depth whose high byte is in green, and whose low byte is in blue."""
    pixels = np.asarray(open_image(path).convert("RGB")).astype(np.uint16)
    return np.asarray(pixels[..., 1] << 8 | pixels[..., 2], np.uint16)


def _read_msra(path: Path, _: float) -> U16:
    """Read six integers (width, height, left, top, right, bottom), then floats for that box."""
    with about(path):
        words = np.fromfile(path, "<i4")
        require(len(words) >= 6, "too short for an MSRA depth file")
        width, height, left, top, right, bottom = words[:6].tolist()
        check_size(width, height)
        require(
            0 <= left <= right <= width
            and 0 <= top <= bottom <= height
            and len(words) == 6 + (right - left) * (bottom - top),
            "its header does not match its length",
        )
    depth_mm = np.zeros((height, width), np.uint16)
    box = np.nan_to_num(words[6:].view("<f4")).reshape(bottom - top, right - left)
    depth_mm[top:bottom, left:right] = np.rint(np.clip(box, 0, 65535))
    return depth_mm
