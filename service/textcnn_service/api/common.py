"""What the functions share."""

import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from textcnn_model.data.label_names import as_examples, read_label_names, with_names
from textcnn_model.data.labelled import Labelled, read_labelled
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.source import DataSource
from textcnn_model.declared import described
from textcnn_model.paths import location

Function = TypeVar("Function", bound=Callable[..., Any])

_DATA = """
    `texts` is a list, an array, or a pandas, polars or Arrow column, and `labels` is another. A missing label
    means that the text is unlabelled. `texts` may also be a data frame of fields, with `labels` as a column or
    as the name of one. Or it is a file, or a list of `Path`s, which is read as the command reads it.

    These options are those of the command:

"""


def taking(*holders: Any) -> Callable[[Function], Function]:
    """Adds the forms of data, and these options, to a function's docstring."""

    def documented(function: Function) -> Function:
        function.__doc__ = f"{(function.__doc__ or '').rstrip()}\n{_DATA}{described(*holders)}"
        return function

    return documented


def read_with_names(source: DataSource, options: ReadOptions, label_names: Any, labels_needed: bool) -> Labelled:
    """`label_names` is a file, a list of names, or a dictionary of name to description."""
    if label_names is None:
        return read_labelled(source, options, labels_needed=labels_needed)
    if isinstance(label_names, str | os.PathLike):
        names = read_label_names(location(label_names), options.encoding)
    else:
        described = label_names if isinstance(label_names, Mapping) else dict.fromkeys(label_names, "")
        names = as_examples((str(name), description or "") for name, description in described.items())
    listed = [each.labels[0] for each in names]
    return with_names(read_labelled(source, options, model_labels=listed, labels_needed=False), names)
