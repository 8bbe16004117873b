"""A job whose output goes to an object store. Its unfinished work is kept there too, so any machine can resume it."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from pathlib import Path

import msgspec

from textcnn_model.data.formats import files_in
from textcnn_model.stores.path import StorePath
from textcnn_service.scoring.errors import ScoringError
from textcnn_service.scoring.sources import Stamp
from textcnn_service.scoring.workspace import (
    FINISHED_MARKER,
    PROGRESS_FILE,
    Progress,
    Workspace,
    local_workspace,
    partial_folder,
)

_SECONDS_BETWEEN_UPLOADS, _MAX_UPLOAD_BYTES = 10, 2**26


class StoreWorkspace(Workspace):
    """A file grows on this machine, and each new stretch of it is uploaded. A folder is written in the store itself."""

    out: StorePath

    def __init__(self, out: StorePath, folder: Path, overwrite: bool, is_folder: bool) -> None:
        self._remote, self._is_folder = partial_folder(out), is_folder
        with suppress(FileNotFoundError):
            (folder / PROGRESS_FILE).write_bytes((self._remote / PROGRESS_FILE).read_bytes())
        super().__init__(out, folder, overwrite)
        self._uploaded, self._uploaded_at = deepcopy(self._saved), time.monotonic()
        if is_folder:
            self.work = self._remote / self.work.name

    def discard(self) -> None:
        self._remote.unlink()
        self._uploaded = None
        if not self._is_folder:
            super().discard()

    def save(self, progress: Progress) -> None:
        start, waited = self._uploaded.size if self._uploaded else 0, time.monotonic() - self._uploaded_at
        if self._uploaded and waited < _SECONDS_BETWEEN_UPLOADS and progress.size - start < _MAX_UPLOAD_BYTES:
            return
        if progress.size > start:
            with self.work.open("rb") as file:
                file.seek(start)
                self._stretch(start).write_bytes(file.read(progress.size - start))
        self._upload(progress)

    def publish(self, finished: Path, progress: Progress) -> None:
        self._check_replaceable()
        sizes = [(0, file.stat().st_size, 0) for file in files_in(finished)]
        self._upload(msgspec.structs.replace(self._uploaded or progress, publishing=sizes))
        if self._is_folder:  # A store cannot rename a folder, so the marker says when it is whole.
            copies = {self.out / file.relative_to(finished): file for file in files_in(finished)}
            (self.out / FINISHED_MARKER).unlink()
            for old in set(self.out.rglob("*.parquet")) - copies.keys():
                old.unlink()
            for copy in sorted(copies, key=lambda each: each.name == FINISHED_MARKER):
                copy.copy_from(copies[copy])
        else:
            self.out.copy_from(finished)
        self._remote.unlink()

    def _wrote(self, publishing: Stamp) -> bool:
        if self._is_folder:
            return True
        ours, begun = self.out.stat(), (self._remote / PROGRESS_FILE).stat()
        return publishing == [(0, ours.st_size, 0)] and ours.st_mtime_ns >= begun.st_mtime_ns

    def _is_intact(self, saved: Progress) -> bool:
        if self._is_folder:
            return True
        with self.work.open("wb") as file, suppress(FileNotFoundError):
            while file.tell() < saved.size and file.write(self._stretch(file.tell()).read_bytes()):
                pass
        return super()._is_intact(saved)

    def _stretch(self, start: int) -> StorePath:
        return self._remote / f"from-{start:015}"

    def _upload(self, progress: Progress) -> None:
        (self._remote / PROGRESS_FILE).write_bytes(msgspec.json.encode(progress))
        self._uploaded, self._uploaded_at = deepcopy(progress), time.monotonic()  # The job goes on changing its own.


@contextmanager
def workspace_for(out: Path, overwrite: bool, is_folder: bool) -> Iterator[Workspace]:
    try:
        if not is_folder and out.is_dir():
            raise ScoringError(f"{out} is a folder; name a file")
        with ExitStack() as stack:
            if not isinstance(out, StorePath):
                yield stack.enter_context(local_workspace(out, overwrite))
            elif len(out.parts) < 3:
                raise ScoringError(f"{out} is a whole bucket; name a folder in it")
            else:
                scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="textcnn-"))
                yield StoreWorkspace(out, Path(scratch), overwrite, is_folder)
    except OSError as error:
        cause = error.strerror or error
        raise ScoringError(f"cannot write {out}: {cause}; once that is put right, the same command resumes") from error
