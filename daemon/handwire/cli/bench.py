import json
from typing import Annotated, Any

from typer import Argument

from handwire.cli import options, terminal


@options.takes(options.STREAM)
def bench(
    source: Annotated[
        str | None, Argument(help="Your own footage. Default: the generated scene, at many sizes.")
    ] = None,
    as_json: options.Json = False,
    **flags: Any,
) -> None:
    """Time this machine: the pipeline and its stages, `serve`, `process` and start-up."""
    from handwire.bench.report import GENERATED, measure
    from handwire.settings import StreamSettings

    tables = measure(StreamSettings(source=source or GENERATED, **flags), _as_arguments(flags))
    if as_json:
        print(json.dumps(dict(tables)))
    for title, rows in tables:
        cells = [[_cell(key, row.get(key, "")) for key in rows[-1]] for row in rows]
        header = [key.replace("_", " ") for key in rows[-1]]
        print(title, terminal.table([header, *cells]), "", sep="\n", flush=True)


def _as_arguments(flags: dict[str, Any]) -> list[str]:
    arguments = []
    for key, given in flags.items():
        name = key.replace("_", "-")
        for value in given if isinstance(given, list) else [given]:
            is_switch = isinstance(value, bool)
            arguments.append(f"--{'no-' * (not value)}{name}" if is_switch else f"--{name}={value}")
    return arguments


def _cell(key: str, value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return format(value, {"share": ".0%", "peak_mb": ".0f"}.get(key, ".2f"))
