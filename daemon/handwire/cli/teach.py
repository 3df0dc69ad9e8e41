import logging
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from handwire.cli import options
from handwire.errors import about

log = logging.getLogger(__name__)


@options.takes(options.STREAM)
def teach(
    name: Annotated[str, Argument(help="What `gesture` will say.")],
    source: Annotated[str, Argument(metavar="SOURCE", help="Three seconds of the pose.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="GESTURES", help="It is added to, if it exists.")
    ],
    **flags: Any,
) -> None:
    """Learn a pose of your own. Then give the file to --model, or to `swap`."""
    from handwire.estimators.actions.model import TaughtGestures, check_name
    from handwire.models.store import check_output, load_kind, save_model, shipped_model
    from handwire.settings import StreamSettings
    from handwire.sources.base import LiveSource
    from handwire.training.actions import teaching

    check_name(name)
    check_output(output, TaughtGestures)
    is_new = not output.exists() or not output.stat().st_size
    known = shipped_model(TaughtGestures) if is_new else load_kind(TaughtGestures, output)
    settings = StreamSettings(source=source, **flags)
    opened = settings.open()
    with settings.tracker() as tracker, closing(opened.frames()) as frames:
        if isinstance(opened, LiveSource):
            tracker.prepare(opened.likely_frame)
            log.info("make the pose, raise it into view, and hold it while you turn it a little")
        with about(opened.label):
            taught = teaching.teach(name, map(tracker.process, frames), known)
    save_model(taught, output)
    print(f"{output}: {', '.join(taught.names)}")
