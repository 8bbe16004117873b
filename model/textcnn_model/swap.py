"""Replace a folder so that no crash leaves it half written."""

import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path


class FolderSwap:
    """A rename cannot replace a folder that has files, so the old one steps aside for a moment.

    Only files named in `owned` are ever deleted: anything else a user kept there moves to the new folder.
    """

    def __init__(self, folder: Path, owned: Collection[str]) -> None:
        self._folder = folder.resolve()
        self._owned = owned
        self._incoming = self._folder.parent / f".{self._folder.name}.incoming"
        self._outgoing = self._folder.parent / f".{self._folder.name}.outgoing"

    def current(self) -> Path:
        """Where the files are, even between the two renames or after a crash there."""
        return self._outgoing if not self._folder.exists() and self._outgoing.exists() else self._folder

    def prepare(self) -> None:
        """Clear up after a run that was killed, and prove that this one can write."""
        self._settle()
        self._incoming.mkdir(parents=True)
        self._incoming.rmdir()

    def replace(self, files: Mapping[str, bytes]) -> None:
        self._incoming.mkdir()  # Fails if another run is writing to the same place.
        try:
            for name, content in files.items():
                with (self._incoming / name).open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            if self._folder.exists():
                self._folder.rename(self._outgoing)
            self._incoming.rename(self._folder)
        finally:
            self._settle()

    def _settle(self) -> None:
        """Undo a swap whose new folder never arrived, or finish one whose new folder did."""
        if self._incoming.exists():
            shutil.rmtree(self._incoming)
        if self.current() == self._outgoing:
            self._outgoing.rename(self._folder)
        elif self._outgoing.exists():
            for entry in list(self._outgoing.iterdir()):
                if entry.name not in self._owned:
                    entry.rename(self._folder / entry.name)
            shutil.rmtree(self._outgoing)
