"""What a reader must know before trusting the scores. It is logged at once, and kept for the report."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger(__name__)

_READERS = logging.getLogger("textcnn_model.data")


class Caveats:
    def __init__(self) -> None:
        self.sentences: list[str] = []

    def add(self, sentence: str) -> None:
        """It is kept even if the caller has silenced the log."""
        self.sentences.append(sentence)
        logger.warning(sentence)

    @contextmanager
    def including_data_warnings(self) -> Iterator[None]:
        """Also keep what the readers of data warn about, such as rows without a label."""
        listener = _Listener(self.sentences)
        _READERS.addHandler(listener)
        try:
            yield
        finally:
            _READERS.removeHandler(listener)


class _Listener(logging.Handler):
    def __init__(self, sentences: list[str]) -> None:
        super().__init__(logging.WARNING)
        self._sentences, self._thread = sentences, threading.current_thread()

    def emit(self, record: logging.LogRecord) -> None:
        if threading.current_thread() is not self._thread:  # That thread is reading other data.
            return
        self._sentences.append(record.getMessage())
        # Python prints a warning by itself only if there is no handler at all, and this one must not hide it.
        if logging.lastResort and not logger.hasHandlers():
            logging.lastResort.handle(record)
