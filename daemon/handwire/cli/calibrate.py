from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from handwire.cli import options, terminal
from handwire.errors import HandwireError, MissingIntrinsicsError, about, require


@options.takes(options.SCENE)
def calibrate(
    source: Annotated[str, Argument(metavar="SOURCE", help="A few seconds with hands in view.")],
    output: options.Output,
    strokes: Annotated[
        Path | None,
        Option(metavar="PNG", help="Strokes on a frame: blue left, red right, green background."),
    ] = None,
    frame: Annotated[int, Option(min=0, help="The frame that the strokes are on.")] = 0,
    seconds: Annotated[float, Option(min=0, help="How much of the source to use.")] = 10.0,
    base: Annotated[
        Path | None, Option(metavar="MODEL", help="Default: the shipped model.")
    ] = None,
    fps: options.Fps = None,
    **flags: Any,
) -> None:
    """Adapt the colour model to this wearer, light or pair of gloves.

    If the strokes file does not exist, the frame is saved there for you to paint on.
    """
    from handwire.estimators.masks.model import ColorModel
    from handwire.evaluation.color_report import before_and_after
    from handwire.models.store import check_output, load_kind, save_model, shipped_path
    from handwire.sources import open_source
    from handwire.sources.base import FileSource
    from handwire.support.files import check_replaceable
    from handwire.support.signed_png import is_signed, write_png
    from handwire.training.masks import calibration
    from handwire.training.masks.strokes import read_strokes

    try:
        opened = open_source(source, fps=fps)
    except MissingIntrinsicsError as error:
        raise HandwireError(f"{source}: {calibration.NEEDS_COLOR}") from error
    require(
        not strokes or isinstance(opened, FileSource),
        "a camera's frame is gone before you can paint it: calibrate in `handwire view`",
    )
    before = load_kind(ColorModel, base or shipped_path(ColorModel))
    picture_path = output.with_name(f"{output.name}.before-after.png")
    check_output(output, ColorModel, [base or shipped_path(ColorModel)])
    check_replaceable(picture_path, is_signed, [source, strokes])
    with closing(opened.frames()) as stream:
        frames = calibration.spread_over(stream, seconds)
    painted = None
    if strokes:
        with closing(opened.frames()) as stream:
            if not (canvas := next(islice(stream, frame, None), None)):
                raise HandwireError(f"{source} has no frame {frame}")
        bgr = canvas.images["color"]
        if not strokes.exists():
            write_png(strokes, bgr)
            raise HandwireError(
                f"{strokes} did not exist, so it now holds frame {frame}: paint blue on the left "
                "hand, red on the right and green on the background, then run this again"
            )
        painted = (bgr, read_strokes(strokes, bgr))
    with terminal.progress_bars() as progress, about(source):
        after = calibration.calibrate(frames, before, painted, progress, **flags)
    save_model(after, output)
    picture, lines = before_and_after(frames[::2], before, after, **flags)
    write_png(picture_path, picture)
    print(*lines, f"Wrote {output}; {picture_path} shows the change.", sep="\n")
