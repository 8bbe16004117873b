"""Say which extra to install, before work starts that needs it."""

from importlib.util import find_spec

from textcnn_model.errors import MissingPackageError


def require_extra(extra: str, needed_by: str, *packages: str) -> None:
    for package in packages:
        if find_spec(package) is None:
            raise MissingPackageError(
                f"{needed_by} needs {package}; in a clone of textcnn-serve, run: pip install '.[{extra}]'"
            )


def require_train_extra(needed_by: str) -> None:
    require_extra("train", needed_by, "torch", "onnx", "onnxscript")
