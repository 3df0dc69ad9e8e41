"""One source to process, and the files that it gets."""

import hashlib
import json
import secrets
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from handwire.exports import FORMATS
from handwire.models import shipped_paths
from handwire.settings import StreamSettings
from handwire.sources.address import locate
from handwire.sources.pairs import subfolders

STATE_FOLDER = ".handwire"
# What each output's name ends with. Masks are a folder.
SUFFIXES = {"lines": ".jsonl", "masks": "", "overlay": ".overlay.mp4"}
SUFFIXES |= {name: each.suffix for name, each in FORMATS.items()}
PARTIAL = ".partial"
HEAD_BYTES = 1 << 20


@dataclass(frozen=True)
class Job:
    name: str
    settings: StreamSettings
    out: Path
    outputs: tuple[str, ...] = ()  # keys of SUFFIXES
    inputs: tuple[Path, ...] = ()  # what the command reads under this job's names in `out`

    def file(self, output: str) -> Path:
        return self.out / f"{self.name}{SUFFIXES[output]}"

    def partial_file(self, output: str) -> Path:
        return self.out / f"{self.name}{SUFFIXES[output]}{PARTIAL}"

    def state_file(self, suffix: str) -> Path:
        return self.out / STATE_FOLDER / f"{self.name}{suffix}"

    def mask_files(self) -> list[Path]:
        return [path for path in self.file("masks").glob("??????*.png") if path.stem.isdecimal()]

    def source_files(self) -> list[Path]:
        address = locate(self.settings.source)
        if address.kind != "path":
            return []
        if not (source := Path(address.target).resolve()).is_dir():
            return [source]
        results = (PARTIAL, *filter(None, SUFFIXES.values()))  # they may go into the same folder
        folders = [*subfolders(source), source]
        files = [each for folder in folders for each in sorted(folder.iterdir()) if each.is_file()]
        return [each for each in files if not each.name.endswith(results)]

    def footage(self) -> str:
        """Return a digest of how the source begins. It stays while a source only grows."""
        digest = hashlib.sha256()
        for path in self.source_files()[:1]:
            with path.open("rb") as file:
                digest.update(file.read(HEAD_BYTES))
        return digest.hexdigest()

    def fingerprint(self) -> str:
        """Return a digest of everything that could change the results."""
        if locate(self.settings.source).kind == "network":  # nothing tells whether it has changed
            return secrets.token_hex()
        stamps = [
            (each.name, (found := each.stat()).st_size, found.st_mtime_ns)
            for each in self.source_files()
        ]
        models = list(
            map(
                digest_of,
                [*shipped_paths(), *self.settings.model, *filter(None, [self.settings.poses])],
            )
        )
        options = self.settings.model_dump(mode="json", exclude={"source", "model", "poses"})
        facts = [version("handwire"), stamps, models, options]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def origin_of(source: str) -> str:
    """Return a digest of where a source is, however that was typed. A URL may hold a password."""
    address = locate(source)
    place = str(Path(address.target).resolve()) if address.kind == "path" else source
    return hashlib.sha256(json.dumps([place, address.images, address.stream]).encode()).hexdigest()


@dataclass(frozen=True)
class Outcome:
    job: Job
    frames: int = 0
    reused: int = 0  # frames that an earlier run had done
    notes: tuple[str, ...] = ()
    error: str = ""
