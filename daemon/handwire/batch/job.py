"""One source to process, and the files that it gets."""

import hashlib
import json
import secrets
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from handwire.settings import StreamSettings
from handwire.sources.address import locate

STATE_FOLDER = ".handwire"
SUFFIXES = {"csv": ".csv", "coco": ".coco.json", "overlay": ".overlay.mp4"}


@dataclass(frozen=True)
class Job:
    name: str
    settings: StreamSettings
    out: Path
    outputs: tuple[str, ...] = ()  # besides the lines: "masks", and keys of SUFFIXES

    def file(self, suffix: str) -> Path:
        return self.out / f"{self.name}{suffix}"

    def state_file(self, suffix: str) -> Path:
        return self.out / STATE_FOLDER / f"{self.name}{suffix}"

    def fingerprint(self) -> str:
        """It changes with anything that could change the results."""
        address = locate(self.settings.source)
        if address.kind == "network":  # nothing tells whether the file there has changed
            return secrets.token_hex()
        source = Path(address.target).resolve()
        files = [*self.settings.model, source]
        if source.is_dir():  # which may be where the results go too
            ours = (*SUFFIXES.values(), ".jsonl", ".partial")
            files += [each for each in sorted(source.iterdir()) if not each.name.endswith(ours)]
        stamps = [
            (str(each), (found := each.stat()).st_size, found.st_mtime_ns)
            for each in files
            if each.is_file()
        ]
        source_facts = [
            str(source) if address.kind == "path" else self.settings.source,
            address.images,
            address.stream,
            stamps,
        ]
        options = self.settings.model_dump(mode="json", exclude={"source", "model"})
        facts = [version("handwire"), source_facts, options, self.outputs]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


@dataclass(frozen=True)
class Outcome:
    job: Job
    frames: int = 0
    reused: int = 0  # frames that an earlier run had done
    backend_note: str = ""
    error: str = ""
