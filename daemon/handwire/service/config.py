"""The settings file, and the flags that override it."""

import difflib
import json
import os
import re
import shutil
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError

from handwire.errors import HandwireError, about, require
from handwire.settings import Opening, Paths, Settings, StreamSettings, Tracking
from handwire.sources.address import locate, unique_names
from handwire.support.files import check_writable

VERSION = 1
MAX_BYTES = 1 << 20
MAX_STREAMS = 64
PATH_KEYS = ("model", "poses", "key", "allow", "allow_control")


class ServiceSettings(Settings):
    bind: str | None = None
    publish_frames: bool = False
    every_frame: bool = False
    wait_for: Annotated[int, Field(ge=0)] = 0
    speed: float = 1.0  # 0 is as fast as the source decodes
    loop: bool = False  # files play again and again
    key: Path | None = None
    allow: Paths = Field(default_factory=list)
    allow_control: Paths = Field(default_factory=list)
    json_logs: bool = False
    metrics_port: Annotated[int, Field(ge=1, le=65535)] | None = None
    hang_s: Annotated[float, Field(ge=1)] = 60.0

    def checked(self) -> Self:
        require(
            self.speed == 0 or 1e-3 <= self.speed <= 1e6,
            f"speed must be 0 or 0.001 and up, not {self.speed}",
        )
        require(
            bool(self.key) == bool(self.allow or self.allow_control),
            "--key and --allow go together: the service's secret file, and its clients' keys",
        )
        return self


Configuration = tuple[ServiceSettings, dict[str, StreamSettings]]


def configure(path: Path | None, sources: Sequence[str], flags: Mapping[str, Any]) -> Configuration:
    """Return all settings. Flags outrank a stream's keys, which outrank the top of the file."""
    top, streams = _read(path) if path else ({}, {})
    if sources:
        streams = {name: {"source": source} for name, source in unique_names(sources).items()}
    require(streams, "no source: name one, or add a [streams.NAME] table to the settings file")
    require(len(streams) <= MAX_STREAMS, f"a service runs at most {MAX_STREAMS} streams")
    return service_settings(top | dict(flags)), {
        name: _build(StreamSettings, top | own | dict(flags)) for name, own in streams.items()
    }


def service_settings(table: Mapping[str, Any]) -> ServiceSettings:
    settings: ServiceSettings = _build(ServiceSettings, table)
    return settings.checked()


def write_settings(path: Path, sources: Sequence[str], owner: str | None) -> None:
    """Write a new settings file that only its owner can read, as a URL may hold a password."""
    lines = [f"version = {VERSION}"]
    for name, source in unique_names(sources).items():
        whole = str(Path(source).absolute()) if locate(source).kind == "path" else source
        require(f"{name}{whole}".isprintable(), f"a settings file cannot hold the name {name!r}")
        # TOML's basic strings are written as JSON's are.
        name, whole = (json.dumps(text, ensure_ascii=False) for text in (name, whole))
        lines += ["", f"[streams.{name}]", f"source = {whole}"]
    check_writable(path)
    with about(path):
        path.touch(0o600, exist_ok=False)
        path.write_text("\n".join(lines) + "\n", "utf-8")
        if owner:
            shutil.chown(path, owner)


def _read(path: Path) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    with about(path):
        require(path.is_file(), "no such file")
        require(
            path.stat().st_size <= MAX_BYTES, f"a settings file holds at most {MAX_BYTES} bytes"
        )
        try:
            top = tomllib.loads(path.read_bytes().decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            raise HandwireError("not UTF-8 text; save it as UTF-8") from error
        except (ValueError, RecursionError) as error:
            raise HandwireError(f"not TOML: {error}") from error
        require("\\x00" not in repr(top), "a value holds a null character")
        shared = {*ServiceSettings.model_fields, *StreamSettings.model_fields} - {"source"}
        require("source" not in top, "`source` belongs in a [streams.NAME] table")
        _check_keys(top, shared | {"version", "streams"}, "")
        version, streams = top.pop("version", VERSION), top.pop("streams", {})
        require(
            version == VERSION, f"version is {version!r}; this handwire reads version = {VERSION}"
        )
        require(
            isinstance(streams, dict) and all(isinstance(own, dict) for own in streams.values()),
            "write each stream as a table: [streams.NAME], then source = ...",
        )
        for kind in (ServiceSettings, Opening, Tracking):
            _build(kind, top)
        for name, own in streams.items():
            require(re.fullmatch(r"[^/]{1,100}", name), "a stream's name is short, with no slash")
            _check_keys(own, set(StreamSettings.model_fields), f"streams.{name}.")
            if type(own.get("source")) is int:
                own["source"] = str(own["source"])
            _build(StreamSettings, own, f"streams.{name}.")
        folder = path.absolute().parent
        return _anchored(top, folder), {name: _anchored(streams[name], folder) for name in streams}


def _check_keys(table: Mapping[str, Any], known: set[str], place: str) -> None:
    for key in sorted(table.keys() - known):
        require(
            key not in ServiceSettings.model_fields,
            f"{place}{key} belongs at the top of the file, above the first table",
        )
        [nearest] = difflib.get_close_matches(key.lower()[:100], sorted(known), n=1, cutoff=0)
        raise HandwireError(f"unknown key {place}{key}; the nearest is {nearest}")


def _anchored(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return the table with its paths starting at the file's folder, not the working one."""

    def anchor(given: str | list[str]) -> Any:
        if isinstance(given, list):
            return list(map(anchor, given))
        return str(folder / os.path.expanduser(given))  # noqa: PTH111 (Path's raises on ~typo)

    paths = {key: anchor(table[key]) for key in PATH_KEYS if key in table}
    if "source" in table and locate(table["source"]).kind == "path":
        paths["source"] = anchor(table["source"])
    if table.get("bind", "").startswith("ipc://"):
        paths["bind"] = f"ipc://{anchor(table['bind'].removeprefix('ipc://'))}"
    return table | paths


def _build(kind: type[Settings], table: Mapping[str, Any], place: str = "") -> Any:
    try:
        return kind.model_validate({key: table[key] for key in kind.model_fields if key in table})
    except ValidationError as error:
        problem = error.errors()[0]
        raise HandwireError(f"{place}{problem['loc'][0]}: {problem['msg'].lower()}") from None
