"""Reads a SOURCE string, and opens nothing."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Literal

from handwire.errors import HandwireError, require

Kind = Literal["generated", "path", "webcam", "realsense", "network", "pupil", "push"]
URL = re.compile(r"(?s)\s*([A-Za-z]+):/+(?:.*@)?(\[[^]]*\]|[^/:?#]*)(:[0-9]+)?")
SCHEMES = ("rtsp", "rtsps", "http", "https")
# A word after a comma, by the field that it sets.
WORDS = {
    "size": r"([0-9]{1,5})x([0-9]{1,5})",
    "fps": r"([0-9]{1,4}(?:\.[0-9]+)?)fps",
    "images": r"(depth|colou?r|both)",
    "stream": r"stream=(.+)",
}
CAMERA_WORDS = {"webcam": ("size", "fps"), "realsense": ("size", "fps", "images")}
FILE_WORDS = {".bag": ("images",), ".db3": ("images",), ".mcap": ("stream",)}
EXAMPLES = {
    "size": "1280x720",
    "fps": "30fps",
    "images": "depth|color|both",
    "stream": "stream=NAME",
}


@dataclass(frozen=True)
class Address:
    kind: Kind
    target: str
    name: str  # for its stream
    label: str  # for messages: it holds no password
    size: tuple[int, int] | None = None
    fps: float | None = None
    images: str | None = None
    stream: str | None = None


def locate(source: str | PathLike[str]) -> Address:
    text = str(source)
    require(text, "the source's name is empty")
    if generated := re.fullmatch(r"(generated(?:-depth|-both)?):([0-9]{0,15})", text):
        return Address("generated", generated[2], generated[1], text)
    if not os.path.lexists(text) and (url := URL.match(text)):
        label = f"{url[1]}://{url[2]}{url[3] or ''}"
        require(url[1].lower() in SCHEMES, f"{label}: a URL starts with {', '.join(SCHEMES)}")
        return Address("network", url[1].lower() + text[url.end(1) :].rstrip(), url[2], label)
    pieces = text.split(",")
    for length in range(len(pieces), 0, -1):  # a file's name may hold commas too
        if address := _plain(",".join(pieces[:length])):
            return _with_words(address, pieces[length:])
    return _path(text)


def _plain(text: str) -> Address | None:
    if re.fullmatch(r"/dev/(video|v4l/)[^,]*", os.path.realpath(text)):
        return Address("webcam", text, Path(text).name, text)
    if os.path.lexists(text):
        return _path(text)
    if re.fullmatch(r"[0-9]{1,3}", text):
        return Address("webcam", f"/dev/video{int(text)}", f"video{int(text)}", f"camera {text}")
    if found := re.fullmatch(r"realsense:([0-9A-Za-z]*)", text):
        return Address("realsense", found[1], "-".join(filter(None, ["realsense", found[1]])), text)
    if found := re.fullmatch(r"pupil:([\w.-]+)?(?::([0-9]{1,5}))?", text):
        host, port = found[1] or "127.0.0.1", found[2] or "50020"
        if host.isdecimal():
            host, port = "127.0.0.1", host
        return Address("pupil", f"{host}:{port}", "pupil", text)
    if found := re.fullmatch(r"push:([\w-]{0,64})", text):
        return Address("push", found[1] or "push", found[1] or "push", text)
    return None


def _path(text: str) -> Address:
    path = Path(os.path.abspath(text))  # noqa: PTH100 (resolving would rename a link)
    return Address("path", text, path.name if os.path.isdir(path) else path.stem, text)  # noqa: PTH112


def _with_words(address: Address, words: list[str]) -> Address:
    suffix = Path(address.target).suffix.lower()
    allowed = CAMERA_WORDS.get(address.kind) or FILE_WORDS.get(suffix, ())
    for word in map(str.strip, words):
        matches = {field: re.fullmatch(WORDS[field], word, re.IGNORECASE) for field in allowed}
        if size := matches.get("size"):
            address = replace(address, size=(int(size[1]), int(size[2])))
        elif fps := matches.get("fps"):
            address = replace(address, fps=float(fps[1]))
        elif matches.get("images"):
            address = replace(address, images=word.lower().replace("colour", "color"))
        elif stream := matches.get("stream"):
            address = replace(address, stream=stream[1])
        else:
            takes = ", ".join(EXAMPLES[field] for field in allowed) or "nothing after a comma"
            raise HandwireError(f"{address.label}: {word!r} means nothing here; it takes {takes}")
    return address


def unique_names(sources: Iterable[str]) -> dict[str, str]:
    """Return each source under its stream's name. A second `clip` becomes `clip-2`."""
    named: dict[str, str] = {}
    copies: dict[str, int] = {}
    for source in sources:
        name = stem = locate(source).name.encode(errors="replace").decode() or "source"
        while name in named:
            copies[stem] = copies.get(stem, 1) + 1
            name = f"{stem}-{copies[stem]}"
        named[name] = source
    return named
