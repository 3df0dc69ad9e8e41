"""Options that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from handwire.support import choices

Command = Callable[..., None]

SOURCE_HELP = (
    "A camera's number, realsense:, pupil:, push:NAME, an RTSP or HTTP URL, a video, "
    "a folder of images, a recording, or generated:"
)
Datasets = Annotated[list[Path], Argument(metavar="DATASET...", help="Folders of labelled data.")]
Backend = Annotated[
    choices.BackendName | None, Option(help="Where the kernels run. Default: auto.")
]
Neighbours = Annotated[int | None, Option("--neighbours", "-k", help="Colour forests to fuse.")]
Decay = Annotated[float | None, Option(help="Each fused forest's weight, against the one before.")]
Mirrored = Annotated[bool | None, Option(help="The picture is mirrored, as a selfie is.")]
Width = Annotated[int | None, Option(help="The colour forests' working width, in pixels.")]
Fps = Annotated[float | None, Option(help="Treat a folder's images as a video of this rate.")]
Bind = Annotated[
    str | None,
    Option(metavar="ENDPOINT", help="ipc://PATH or tcp://HOST:PORT. Default: private to you."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Output = Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")]
Intrinsics = Annotated[
    str | None, Option(metavar="FX,FY,CX,CY", help="Of depth images, in pixels.")
]
DepthUnit = Annotated[float, Option(metavar="MM", help="What 1 means in a depth image.")]
LabelledSide = Annotated[
    Literal["left", "right"] | None,
    Option(help="Of a pose data set's hand. Default: its layout's."),
]

# Groups for `takes`. None means not given, which leaves the choice to a settings file or a default.
SCENE = {
    "view": Annotated[
        choices.View | None,
        Option(help="worn: the wearer's hands only. facing: every hand. Default: tell them apart."),
    ],
    "estimate": Annotated[
        choices.Estimate | None, Option(help="What colour gives. Default: both.")
    ],
    "quality": Annotated[choices.Quality | None, Option(help="best spends more time on joints.")],
    "max_hands": Annotated[int | None, Option(metavar="N", help="Default: 2.")],
    "min_confidence": Annotated[
        float | None, Option(metavar="X", help="Leave out hands that are less sure, 0 to 1.")
    ],
    "rotate": Annotated[
        choices.Rotation | None, Option(help="Degrees clockwise that make the picture upright.")
    ],
    "mirrored": Mirrored,
}
TRACKING = {
    "model": Annotated[
        list[Path] | None, Option(metavar="FILE", help="Replaces the shipped model of its kind.")
    ],
    "backend": Backend,
    "method": Annotated[choices.Method | None, Option(help="paper: the published method alone.")],
    **SCENE,
    "neighbours": Neighbours,
    "decay": Decay,
    "width": Width,
}
STREAM = {
    "fps": Fps,
    "intrinsics": Intrinsics,
    "depth_unit": Annotated[
        float | None,
        Option(metavar="MM", help="What 1 means in depth. Default: 1, or 1000 for float metres."),
    ],
    "poses": Annotated[
        Path | None,
        Option(metavar="FILE", help="The camera's: time, x, y, z, qx, qy, qz, qw a line."),
    ],
    "smooth": Annotated[bool | None, Option(help="Smooth joints and centres. Default: on.")],
    **TRACKING,
}
SERVICE = {
    "bind": Bind,
    "publish_frames": Annotated[bool | None, Option(help="Let subscribers have camera images.")],
    "every_frame": Annotated[bool | None, Option(help="Drop no frame; wait for slow subscribers.")],
    "wait_for": Annotated[
        int | None, Option(min=0, metavar="N", help="Start once N have subscribed.")
    ],
    "speed": Annotated[float | None, Option(help="Times a file's own rate; 0 is flat out.")],
    "key": Annotated[Path | None, Option(metavar="FILE", help="The service's .key_secret.")],
    "allow": Annotated[
        list[Path] | None, Option(metavar="PATH", help="A subscriber's .key, or a folder of them.")
    ],
    "allow_control": Annotated[
        list[Path] | None, Option(metavar="PATH", help="The same, for those who may also control.")
    ],
    "json_logs": Annotated[bool | None, Option("--json/--no-json", help="Log JSON lines.")],
    "metrics_port": Annotated[
        int | None, Option(metavar="PORT", help="Offer Prometheus metrics on loopback.")
    ],
}
CLIENT = {
    "connect": Annotated[str | None, Option(metavar="ENDPOINT", help="Default: your own service.")],
    "key": Annotated[Path | None, Option(metavar="FILE", help="Your .key_secret, if it has keys.")],
    "service_key": Annotated[Path | None, Option(metavar="FILE", help="The service's .key.")],
}


def takes(*groups: dict[str, Any]) -> Callable[[Command], Command]:
    """Add these options to a command. Those that the user gives reach it as `**flags`."""
    shared = {name: option for group in groups for name, option in group.items()}

    def extend(command: Command) -> Command:
        @wraps(command)
        def extended(**given: Any) -> None:
            command(**{k: v for k, v in given.items() if k not in shared or v not in (None, [])})

        *own, _ = inspect.signature(command).parameters.values()
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
            for name, option in shared.items()
        ]
        vars(extended)["__signature__"] = inspect.Signature(own + added)
        extended.__annotations__ = {each.name: each.annotation for each in own + added}
        return extended

    return extend


def client_arguments(
    connect: str | None = None, key: Path | None = None, service_key: Path | None = None
) -> dict[str, Any]:
    """Return the CLIENT flags as the arguments of `handwire_client`'s classes."""
    from handwire.errors import require
    from handwire_client import Keys

    require(bool(key) == bool(service_key), "--key and --service-key go together")
    return {"endpoint": connect, "keys": Keys(key, service_key) if key and service_key else None}
