"""Asks a service how it is, and changes it."""

from os import PathLike
from pathlib import Path
from typing import Any

from handwire_client.connection import Requester
from handwire_client.endpoints import control_endpoint, default_endpoint
from handwire_client.keys import Keys

CHANGE_S = 120.0  # a new model may have kernels to compile


class Control(Requester):
    """A call raises `TimeoutError` with no service, and `ServiceError` on a refusal.

    It raises `PermissionError` if the service refuses the keys.
    """

    def __init__(
        self, endpoint: str | None = None, *, keys: Keys | None = None, timeout_s: float = 2.0
    ) -> None:
        endpoint = endpoint or default_endpoint()
        address = control_endpoint(endpoint, has_keys=bool(keys))
        keys = keys if address.startswith("tcp://") else None
        absent = f"no service at {endpoint}" + (" lets this key control it" if keys else "")
        super().__init__(address, keys, absent)
        self._timeout_s = timeout_s

    def status(self) -> dict[str, Any]:
        """Return the service's state, as a heartbeat gives it."""
        status: dict[str, Any] = self._command("status", self._timeout_s)
        return status

    def streams(self) -> dict[str, dict[str, Any]]:
        """Return each stream's description and figures, by name."""
        return dict(self.status()["streams"])

    def swap_model(self, path: str | PathLike[str], stream: str | None = None) -> None:
        """Have the service load a model file, for one stream or for all that can use it."""
        self._command("swap_model", CHANGE_S, path=str(Path(path).absolute()), stream=stream)

    def restore_model(self, kind: str | None = None, stream: str | None = None) -> None:
        """Go back to the shipped model of `kind`, such as "color", or of every kind."""
        self._command("restore_model", CHANGE_S, kind=kind, stream=stream)

    def reload(self) -> None:
        """Read the settings file and the models again."""
        self._command("reload", CHANGE_S)

    def _command(self, command: str, answer_s: float, **arguments: object) -> Any:
        body = {"command": command, **arguments}
        return self._ask(body, connect_s=self._timeout_s, answer_s=answer_s)
