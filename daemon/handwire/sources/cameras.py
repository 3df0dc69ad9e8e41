"""Reads what files say of a camera: its intrinsics, and its poses over time."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from handwire.errors import HandwireError, about, require
from handwire.frame import Intrinsics, checked_intrinsics
from handwire_kernels.arrays import F64

INTRINSICS_FILE = re.compile(
    r"(?i)((camera|color)[_-])?(intrinsics?|camera|cam_K|K)\.(json|txt|csv)"
)
MAX_INTRINSICS_BYTES, MAX_POSES_BYTES = 1 << 20, 1 << 30
MAX_POSE_GAP_S = 0.5


def intrinsics_in(folder: Path) -> Intrinsics | None:
    """Return those of a file such as intrinsics.json in the folder, if there is one."""
    for path in sorted(each for each in folder.iterdir() if INTRINSICS_FILE.fullmatch(each.name)):
        with about(path):
            require(path.stat().st_size <= MAX_INTRINSICS_BYTES, "too large for intrinsics")
            try:
                if path.suffix.lower() == ".json":
                    numbers = _numbers_in(json.loads(path.read_bytes()))
                else:
                    numbers = np.concatenate([[], *(row for _, row in _rows(path))])
            except (ValueError, TypeError, LookupError, RecursionError) as error:
                raise HandwireError(f"no intrinsics can be read from it ({error!r:.99})") from error
            if len(numbers) == 9:  # Open3D stores the matrix by columns
                matrix = numbers.reshape(3, 3).T if numbers[6] else numbers.reshape(3, 3)
                numbers = matrix[[0, 1, 0, 1], [0, 1, 2, 2]]
            return checked_intrinsics(numbers.tolist())
    return None


def _numbers_in(stored: Any) -> F64:
    if isinstance(stored, dict):
        matrices = [stored[key] for key in ("K", "k", "cam_K", "intrinsic_matrix") if key in stored]
        centre = ("ppx", "ppy") if "ppx" in stored else ("cx", "cy")
        stored = matrices[0] if matrices else [stored[key] for key in ("fx", "fy", *centre)]
    return np.array(stored, float).ravel()


def _rows(path: Path) -> list[tuple[int, list[float]]]:
    """Return each line's number and values. Comments and headings are skipped."""
    rows: list[tuple[int, list[float]]] = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, start=1):
            values = line.partition("#")[0]
            values = values.replace(",", ".") if ";" in values or "\t" in values else values
            try:
                rows += (
                    [(number, row)]
                    if (row := list(map(float, re.findall(r'[^\s,;"\[\]]+', values))))
                    else []
                )
            except ValueError as error:
                require(not rows, f"line {number} is not all numbers ({error})")
    return rows


class CameraPoses:
    """A file with a line for each pose: time, x, y, z, qx, qy, qz, qw (TUM's trajectory format)."""

    def __init__(self, path: Path) -> None:
        from scipy.spatial.transform import Rotation, Slerp

        with about(path):
            require(path.stat().st_size <= MAX_POSES_BYTES, "a file of poses may have up to 1 GiB")
            rows = _rows(path)
            require(len(rows) >= 2, "it needs two or more lines of time, x, y, z, qx, qy, qz, qw")
            for (_, earlier), (number, row) in zip([(0, [-np.inf]), *rows], rows, strict=False):
                is_pose = len(row) == 8 and np.isfinite(row).all()
                require(is_pose, f"line {number} is not time, x, y, z, qx, qy, qz, qw")
                require(
                    abs(np.linalg.norm(row[4:]) - 1) < 0.02, f"line {number}: no unit quaternion"
                )
                require(row[0] > earlier[0], f"line {number}: its time does not rise")
        table = np.array([row for _, row in rows])
        self.times_s, self._places = table[:, 0].copy(), table[:, 1:4]
        self._turns = Slerp(self.times_s, Rotation.from_quat(table[:, 4:]))

    def at(self, time_s: float) -> F64 | None:
        """Return the camera-to-world matrix, or None where the file has no pose near that time."""
        after = min(max(int(self.times_s.searchsorted(time_s)), 1), len(self.times_s) - 1)
        start_s, end_s = self.times_s[after - 1 : after + 1].tolist()
        slack_s = min(end_s - start_s, MAX_POSE_GAP_S) / 2
        is_near = min(abs(time_s - start_s), abs(time_s - end_s)) <= slack_s + 1e-9
        if not is_near:
            return None
        time_s = min(max(time_s, start_s), end_s)
        before_place, after_place = self._places[after - 1 : after + 1]
        matrix = np.eye(4)
        matrix[:3, :3] = self._turns(time_s).as_matrix()
        matrix[:3, 3] = before_place + (after_place - before_place) * (time_s - start_s) / (
            end_s - start_s
        )
        return matrix
