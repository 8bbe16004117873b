"""One error type per cause. Each message is one line, with the offending value and the way out."""

from collections.abc import Iterable


class TextCNNError(Exception):
    """A failure that the user can put right."""


class BundleError(TextCNNError):
    """A bundle cannot be read, or cannot be written where it was asked for."""


class DataError(TextCNNError):
    """A data file cannot be read or used."""


class EmptyFileError(DataError):
    """A data file has no rows, and no header."""


class NoLabelsError(DataError):
    """Data that should be labelled is not."""


class DeviceError(TextCNNError):
    """The device that was asked for is not available."""


class EmbeddingError(TextCNNError):
    """Pretrained embeddings cannot be had, or cannot be used."""


class ExportError(TextCNNError):
    """An exported graph does not compute what its network does."""


class ForeignModelError(TextCNNError):
    """A model that was trained elsewhere cannot be imported as it was described."""


class MissingPackageError(TextCNNError):
    """A package of an extra is not installed."""


class NetworkError(TextCNNError):
    """A network's description cannot be read, or no such network can exist."""


class StoreError(TextCNNError, OSError):
    """An object store refuses a call, or does not answer it."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.strerror = message


class InvalidInputError(TextCNNError, ValueError):
    """A text or an option is not one that can be classified with."""


class NotFittedError(TextCNNError, ValueError, AttributeError):
    """An estimator is used before `fit`. It has the same bases as scikit-learn's."""


def one_line(error: BaseException) -> str:
    """Another library's message, fit to be quoted in ours."""
    return " ".join(str(error).split())


def listing(items: Iterable[object], limit: int = 10) -> str:
    """The first few items, and how many more there are."""
    shown = [repr(item[:60] if isinstance(item, str) else item) for item in items]
    rest = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest
