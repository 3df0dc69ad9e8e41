"""Feeds a `push:NAME` source from any camera."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from handwire_client import protocol
from handwire_client.connection import Requester
from handwire_client.endpoints import default_endpoint, push_endpoint


class Pusher(Requester):
    def __init__(
        self, name: str = "push", endpoint: str | None = None, *, timeout_s: float = 60.0
    ) -> None:
        endpoint = endpoint or default_endpoint()
        absent = f"no service at {endpoint} has the source push:{name}"
        super().__init__(push_endpoint(endpoint, name), None, absent)
        self._timeout_s = timeout_s

    def push(
        self,
        color: NDArray[np.uint8] | None = None,
        depth_mm: NDArray[np.uint16] | None = None,
        *,
        intrinsics: Sequence[float] | None = None,
        time_s: float | None = None,
        camera_to_world: ArrayLike | None = None,
    ) -> None:
        """Return once the service has the frame. With no `time_s`, it is stamped on arrival."""
        if color is not None and (color.dtype != np.uint8 or color.shape[2:] != (3,)):
            raise ValueError(f"colour is (h, w, 3) uint8 BGR, not {color.shape} {color.dtype}")
        if depth_mm is not None and (depth_mm.dtype != np.uint16 or depth_mm.ndim != 2):
            raise ValueError(f"depth is (h, w) uint16 mm, not {depth_mm.shape} {depth_mm.dtype}")
        sizes = {image.shape[:2] for image in (color, depth_mm) if image is not None}
        if len(sizes) != 1 or max(max(sizes)) > protocol.MAX_SIDE_PIXELS:
            raise ValueError(
                "push colour, depth, or both at one size, "
                f"of at most {protocol.MAX_SIDE_PIXELS} pixels a side"
            )
        header = protocol.encode_images(color, depth_mm)
        images = [header.pop(key) or b"" for key in ("color", "depth")]
        header["intrinsics"] = None if intrinsics is None else list(map(float, intrinsics))
        header["time"] = None if time_s is None else float(time_s)
        if camera_to_world is not None:
            header["camera_to_world"] = np.asarray(camera_to_world, float).tolist()
        self._ask(header, *images, connect_s=self._timeout_s, answer_s=self._timeout_s)
