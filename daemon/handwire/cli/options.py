"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from handwire import choices

Sources = Annotated[
    list[str],
    Argument(
        metavar="SOURCE...",
        help="A video, an image, a folder of colour or depth images, or generated:",
    ),
]
Datasets = Annotated[list[Path], Argument(metavar="DATASET...", help="Folders of labelled data.")]
Model = Annotated[Path | None, Option(metavar="FILE", help="Default: the shipped model.")]
Backend = Annotated[choices.BackendName, Option(help="Where the kernels run.")]
Method = Annotated[choices.Method, Option(help="paper: the published method alone.")]
Neighbours = Annotated[int | None, Option("--neighbours", "-k", help="Colour forests to fuse.")]
Decay = Annotated[float | None, Option(help="Each fused forest's weight, against the one before.")]
Width = Annotated[int | None, Option(help="The colour forests' working width, in pixels.")]
Fps = Annotated[float | None, Option(help="Treat a folder's images as a video of this rate.")]
Bind = Annotated[
    str | None,
    Option(metavar="ENDPOINT", help="ipc://PATH or tcp://127.0.0.1:PORT. Default: private to you."),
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
Mirrored = Annotated[bool, Option("--mirrored", help="The picture is mirrored, as a selfie is.")]
Smooth = Annotated[bool, Option(help="Smooth joints and centres over time.")]
