"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import gc
import logging
import os
import sys
import threading

import typer

from handwire.cli import (
    bench,
    calibrate,
    control,
    demo,
    doctor,
    evaluate,
    export,
    keygen,
    listen,
    logs,
    osc,
    process,
    record,
    replay,
    report,
    serve,
    service,
    teach,
    train,
    view,
)
from handwire.errors import HandwireError, require

log = logging.getLogger(__name__)

PORTABLE = ("process", "report", "export", "calibrate", "teach", "eval", "train")
# By default Python goes through every object several times while the libraries load.
GC_THRESHOLDS = (2000, 50, 10)

app = typer.Typer(
    help="Turn a camera into a stream of hands.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    no_args_is_help=True,
)


@app.callback()
def _check_platform(context: typer.Context) -> None:
    require(
        sys.platform == "linux" or context.invoked_subcommand in PORTABLE,
        f"`{context.invoked_subcommand}` needs Linux; here, use `process` or the Python API",
    )


app.command()(demo.demo)
app.command()(serve.serve)
app.command()(listen.listen)
app.command()(view.view)
app.command()(osc.osc)
app.command()(control.status)
app.command()(control.swap)
app.command()(control.reload)
app.command()(record.record)
app.command()(replay.replay)
app.command()(process.process)
app.command()(report.report)
app.command()(export.export)
app.command()(calibrate.calibrate)
app.command()(teach.teach)
app.command("eval")(evaluate.evaluate)
app.add_typer(train.app, name="train")
app.add_typer(service.app, name="service")
app.command()(keygen.keygen)
app.command()(doctor.doctor)
app.command()(bench.bench)


def main() -> None:
    logs.set_up()
    gc.set_threshold(*GC_THRESHOLDS)
    status = _run()
    if any(thread.name.startswith("handwire") for thread in threading.enumerate()):
        # A service thread still inside LLVM or a codec can crash the interpreter's clean-up.
        sys.stdout.flush()
        os._exit(status)
    gc.freeze()  # or the exit spends a quarter of a second collecting what Numba loaded
    sys.exit(status)


def _run() -> int:
    try:
        return int(app(standalone_mode=False) or 0)
    except typer.Abort:
        return 130
    except typer.TyperException as error:
        message = error.format_message()
        if message.startswith("Usage:"):
            print(message, file=sys.stderr)
        else:
            log.error("%s", message)
        return error.exit_code
    except (HandwireError, OSError) as error:
        log.error("%s", error)
        return 1
