"""The commands that talk to a running service."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from handwire.cli import options, terminal
from handwire.errors import HandwireError, require

if TYPE_CHECKING:
    from handwire_client import Control


@options.takes(options.CLIENT)
def status(as_json: options.Json = False, **flags: Any) -> None:
    """Show each stream's state. Exits 0 only if a service answers and its streams are well."""
    with _control(flags) as control:
        found = control.status()
    print(json.dumps(found) if as_json else terminal.status_table(found))
    raise Exit(not found["healthy"])


@options.takes(options.CLIENT)
def swap(
    model: Annotated[Path | None, Argument(help="A model of any kind.")] = None,
    shipped: Annotated[bool, Option("--shipped", help="Go back to the shipped models.")] = False,
    stream: Annotated[
        str | None, Option(metavar="NAME", help="Default: all that can use it.")
    ] = None,
    **flags: Any,
) -> None:
    """Give the running service another model, with no frame lost."""
    require(bool(model) != shipped, "give either a MODEL or --shipped")
    with _control(flags) as control:
        if model:
            control.swap_model(model, stream)
        else:
            control.restore_model(stream=stream)
    print(f"{model or 'The shipped model'} is in use until the next reload or restart.")


@options.takes(options.CLIENT)
def reload(**flags: Any) -> None:
    """Have the running service read its settings file and models again."""
    with _control(flags) as control:
        control.reload()
    print("Reloaded.")


@contextmanager
def _control(flags: dict[str, Any]) -> Iterator["Control"]:
    from handwire_client import Control, ServiceError

    try:
        with Control(**options.client_arguments(**flags)) as control:
            yield control
    except ServiceError as error:
        raise HandwireError(error) from error
