"""A hidden folder beside the output, which holds a job's unfinished output."""

import fcntl
import logging
import os
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from textcnn_model.stores.path import StorePath
from textcnn_service.scoring.columns import Stats
from textcnn_service.scoring.errors import ScoringError
from textcnn_service.scoring.sources import Stamp, stamp

logger = logging.getLogger(__name__)

Folder = TypeVar("Folder", bound=Path)

FINISHED_MARKER = "_SUCCESS"  # Spark and Hadoop mark a finished folder with this file.
SPOOL_PREFIX = "spool-"
PROGRESS_FILE = "progress.json"


class Progress(msgspec.Struct):
    """How much of the output is written. A checksum verifies it on resuming, as fsync after each chunk is slow."""

    fingerprint: dict[str, str]  # Everything that the output depends on. The keys are shown to the user.
    size: int = 0
    checksum: int = 0  # CRC-32
    chunks: int = 0
    stats: Stats = msgspec.field(default_factory=Stats)
    publishing: Stamp | None = None  # The finished output's stamp, saved just before it is renamed.


class Workspace:
    def __init__(self, out: Path, folder: Path, overwrite: bool) -> None:
        self.out, self.folder, self._overwrite = out, folder, overwrite
        self.work = folder / "work"  # A file or a folder, as the output is.
        self._saved: Progress | None = None
        with suppress(OSError, msgspec.DecodeError):
            self._saved = msgspec.json.decode((folder / PROGRESS_FILE).read_bytes(), type=Progress)
        # If a job was killed just after it renamed its output, that output may be replaced without --overwrite.
        self._out_is_ours = bool(
            self._saved and self._saved.publishing and out.exists() and self._wrote(self._saved.publishing)
        )
        self._check_replaceable()
        for abandoned in list(folder.glob(f"{SPOOL_PREFIX}*")):
            _remove(abandoned)

    def resume(self, fingerprint: dict[str, str], may_differ: set[str]) -> Progress:
        saved = self._saved
        if saved is not None:
            changed = [
                key
                for key, value in fingerprint.items()
                if key not in may_differ and saved.fingerprint.get(key) != value
            ]
            if not changed and self._is_intact(saved):
                return saved
            if changed:
                logger.warning("Starting afresh, as the %s changed since the unfinished run", " and ".join(changed))
        self.discard()
        self.save(progress := Progress(fingerprint))
        return progress

    def discard(self) -> None:
        (self.folder / PROGRESS_FILE).unlink(missing_ok=True)
        _remove(self.work)

    def save(self, progress: Progress) -> None:
        (incoming := self.folder / "incoming.json").write_bytes(msgspec.json.encode(progress))
        incoming.replace(self.folder / PROGRESS_FILE)

    def publish(self, finished: Path, progress: Progress) -> None:
        self._check_replaceable()  # A file may have appeared there while the job ran.
        sync(finished)
        self.save(msgspec.structs.replace(progress, publishing=stamp(finished)))
        if self.out.exists():
            shutil.copymode(self.out, finished)
        if self.out.is_dir():  # A rename cannot replace a folder.
            _remove(self.folder / "replaced")
            self.out.rename(self.folder / "replaced")
        finished.replace(self.out)
        shutil.rmtree(self.folder)

    def _wrote(self, publishing: Stamp) -> bool:
        return publishing == stamp(self.out)

    def _is_intact(self, saved: Progress) -> bool:
        if not self.work.is_file():
            return self.work.is_dir()
        checksum, left = 0, saved.size
        with self.work.open("rb") as file:
            while left and (block := file.read(min(left, 2**20))):
                checksum, left = zlib.crc32(block, checksum), left - len(block)
        return not left and checksum == saved.checksum

    def _check_replaceable(self) -> None:
        if self.out.exists() and not (self._overwrite or self._out_is_ours):
            raise ScoringError(f"{self.out} already exists; pass --overwrite to replace it")


@contextmanager
def local_workspace(out: Path, overwrite: bool) -> Iterator[Workspace]:
    out = out.resolve()
    folder = partial_folder(out)
    # If the existing output is private, the unfinished one must be too.
    folder.mkdir(0o700 if out.exists() and not out.stat().st_mode & 0o004 else 0o777, parents=True, exist_ok=True)
    lock = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise ScoringError(f"another job is writing {out}") from error
        try:
            yield Workspace(out, folder, overwrite)
        finally:
            with suppress(OSError):
                folder.rmdir()  # This fails, as it should, if there is work to resume.
            fcntl.flock(lock, fcntl.LOCK_UN)  # Closing alone would leave the lock held by any worker process.
    finally:
        os.close(lock)


def partial_folder(out: Folder) -> Folder:
    return out.with_name(f".{out.name}.partial")


def write_whole(path: Path, content: bytes) -> None:
    """So that a file is either absent or complete."""
    if isinstance(path, StorePath):
        path.write_bytes(content)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    (incoming := path.with_name(f".{uuid.uuid4().hex}.incoming")).write_bytes(content)
    sync(incoming)
    incoming.replace(path)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
