"""Replace a folder so that no crash, and no other writer, leaves it half written."""

import fcntl
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path


class FolderSwap:
    """A rename cannot replace a folder that has files, so the old one is moved aside for a moment.

    Only files named in `owned` are ever deleted: anything else a user kept there moves to the new folder.
    """

    def __init__(self, folder: Path, owned: Collection[str]) -> None:
        self._folder = folder.resolve()
        self._owned = owned
        self._incoming, self._outgoing, self._lock = (
            self._folder.parent / f".{self._folder.name}.{suffix}" for suffix in ("incoming", "outgoing", "lock")
        )

    def current(self) -> Path:
        """Where the files are, even between the two renames or after a crash there."""
        return self._outgoing if not self._folder.exists() and self._outgoing.exists() else self._folder

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for any other writer, and clear up after one that was killed. This also proves that we can write."""
        self._folder.parent.mkdir(parents=True, exist_ok=True)
        with _holding(self._lock):
            self._recover()
            yield

    def replace(self, files: Mapping[str, bytes]) -> None:
        """Call this while `locked`. The new folder and its files are no more widely readable than the old ones."""
        replacing = self._folder.exists()
        self._incoming.mkdir(0o700 if replacing else 0o777)
        try:
            # A file that the old folder lacks takes after the most private one that it has.
            old_files = [path for name in self._owned if (path := self._folder / name).exists()]
            most_private = min(old_files, key=lambda path: path.stat().st_mode & 0o077, default=None)
            for name, content in files.items():
                with (self._incoming / name).open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                if old := self._folder / name if self._folder / name in old_files else most_private:
                    _copy_access(old, self._incoming / name)
            if replacing:
                _copy_access(self._folder, self._incoming)
                self._folder.rename(self._outgoing)
            self._incoming.rename(self._folder)
        finally:
            self._recover()

    def _recover(self) -> None:
        """Undo a swap whose new folder never arrived, or finish one whose new folder did."""
        if self._incoming.exists():
            shutil.rmtree(self._incoming)
        if self.current() == self._outgoing:
            self._outgoing.rename(self._folder)
        elif self._outgoing.exists():
            for entry in list(self._outgoing.iterdir()):
                if entry.name not in self._owned:
                    entry.rename(self._folder / entry.name)
            # On NFS, a file that a server still has open keeps its folder from being deleted.
            trash = self._outgoing.rename(self._outgoing.with_suffix(f".deleted-{os.urandom(4).hex()}"))
            shutil.rmtree(trash, ignore_errors=True)


@contextmanager
def _holding(lock: Path) -> Iterator[None]:
    """The file is deleted afterwards, so a writer that was waiting on it must lock the next one."""
    while True:
        with lock.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.fstat(file.fileno()).st_nlink:
                try:
                    yield
                finally:
                    lock.unlink()
                return


def _copy_access(old: Path, new: Path) -> None:
    """The group and owner, as far as this user may set them, and then the mode and any access list."""
    status = old.stat()
    with suppress(PermissionError):
        os.chown(new, -1, status.st_gid)
        os.chown(new, status.st_uid, -1)
    shutil.copystat(old, new)
    os.utime(new)
    if new.stat().st_gid != status.st_gid:  # The old group's rights must not go to another group.
        new.chmod(status.st_mode & ~0o070 | (status.st_mode & 0o007) << 3)
