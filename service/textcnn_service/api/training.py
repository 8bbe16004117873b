"""`textcnn.train`"""

import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from textcnn_model.bundle.config import Device, Graph
from textcnn_model.bundle.files import Destination
from textcnn_model.classifier import Classifier
from textcnn_model.data.example import is_multi_label
from textcnn_model.data.given import files_in_data, source_of
from textcnn_model.data.labelled import read_labelled, read_texts
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.declared import checked_options
from textcnn_model.errors import InvalidInputError, NoLabelsError
from textcnn_model.paths import local_path
from textcnn_model.training.recipe import Recipe, recipe_with
from textcnn_service.api.common import read_with_names, taking
from textcnn_service.extras import require_train_extra


@taking(Recipe, ReadOptions)
def train(
    texts: Any,
    labels: Any = None,
    *,
    unlabelled: Any = None,
    label_names: Any = None,
    dev: Any = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    config: str | os.PathLike[str] | None = None,
    graph: Graph = "lookup",
    device: Device = "auto",
    **options: Any,
) -> Classifier:
    """Train a model. It has its held-out `scores`, and is written to a folder by `out` or by its `save`.

    `unlabelled` holds more texts to learn from. `label_names` lists the labels, or maps each to a description, and
    is enough to train from. `dev` is a file, a frame or `(texts, labels)` to measure the model on, in place of
    cross-validation. `config` is a TOML file that describes another network.
    """
    choices, reading = checked_options(options, Recipe, ReadOptions)
    require_train_extra("training")
    if graph == "conv" and choices.setdefault("precision", "float32") == "int8":
        raise InvalidInputError("--precision int8 is for lookup tables, and the conv graph has none")
    recipe = Recipe(**choices) if config is None else recipe_with(local_path(config), choices)
    destination = None if out is None else Destination(out, overwrite=overwrite)

    source, read_options = source_of(texts, labels, ReadOptions(**reading))
    try:
        data = read_with_names(source, read_options, label_names, labels_needed=True)
    except NoLabelsError as error:
        raise NoLabelsError(f"{error}. If there are no labels yet, list their names in a file for --labels") from None
    if unlabelled is not None:
        data = data._replace(unlabelled=[*data.unlabelled, *_texts_of(unlabelled, read_options, source.titles[0])])
    dev_examples = None
    if dev is not None:
        is_pair = isinstance(dev, tuple) and len(dev) == 2 and not files_in_data(dev)
        pair = dev if is_pair else (dev, labels if isinstance(labels, str) else None)
        dev_source, dev_options = source_of(pair[0], pair[1], ReadOptions(**reading), data.fields)
        known = {label for example in (*data.examples, *data.names) for label in example.labels}
        dev_options = replace(dev_options, model_fields=data.fields)
        dev_examples = read_labelled(dev_source, dev_options, is_multi_label(data.examples), known).examples

    from textcnn_export.bundling import checkpoint, write_bundle
    from textcnn_model.training.pipeline import train_model

    model = train_model(data, recipe, dev_examples, device)
    with tempfile.TemporaryDirectory() as scratch:
        built = Destination(Path(scratch, destination.name if destination else "model"))
        with checkpoint(model, destination):
            write_bundle(model, built, graph)
            classifier = Classifier(built.path, "cpu" if device == "cpu" else "auto")
            if out is not None:
                classifier.save(out, overwrite)
    return classifier


def _texts_of(unlabelled: Any, options: ReadOptions, main_file: str) -> Iterator[str]:
    """Named text columns are used if a file has them too. It may instead be one text a line."""
    named = tuple(column for column in options.text_columns if not column.isdecimal())
    for each in files_in_data(unlabelled) or [unlabelled]:
        is_alike = files_in_data(each) and Path(each).suffixes == Path(main_file).suffixes
        own = replace(options, label_columns=(), sheet=None) if is_alike else ReadOptions(encoding=options.encoding)
        own = replace(own, text_columns=(), model_fields=named) if named else own
        yield from read_texts(*source_of(each, None, own, splits_allowed=True))
