"""Arguments and options that several commands share."""

from collections.abc import Callable
from functools import wraps
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_args

import click

from textcnn_model.architecture.tables import Precision
from textcnn_model.bundle.config import Device, Graph
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.errors import InvalidInputError
from textcnn_model.paths import local_path

Command = Callable[..., None]
POSITIVE = click.IntRange(min=1)


class _LocalPath(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            local_path(value)
        except InvalidInputError as error:
            self.fail(str(error), param, ctx)
        return super().convert(value, param, ctx)


class _Rate(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        rate: float = click.FLOAT.convert(value, param, ctx)
        if not (0 < rate <= 1 or (rate == 0 and not self.min_open)):  # Written so that NaN fails.
            self.fail(f"{value} is not a rate {'above' if self.min_open else 'from'} 0, up to 1; write 97% as 0.97")
        return rate


PATH, PATH_OR_DASH = _LocalPath(path_type=Path), _LocalPath(path_type=Path, allow_dash=True)
RATE, POSITIVE_RATE = _Rate(0, 1), _Rate(0, 1, min_open=True)

model = click.argument("model", type=PATH)
file = click.argument("file", type=PATH)
out = click.option("--out", type=PATH, required=True, help="The model folder to write.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace the model at --out, once the new one is ready.")
graph = click.option(
    "--graph",
    type=click.Choice(get_args(Graph)),
    default="lookup",
    help="Both give the same results: lookup is many times faster, and conv needs less memory.",
)
threshold = click.option(
    "--threshold", type=RATE, show_default="the model's", help="Abstain under this certainty. 0 keeps every text."
)
device = click.option(
    "--device",
    type=click.Choice(get_args(Device)),
    default="auto",
    envvar="TEXTCNN_DEVICE",
    show_envvar=True,
    help="auto takes CUDA if it works, and otherwise the CPU.",
)


def _character(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    if value and (len(value) > 1 or value.isspace()):
        raise click.BadParameter(f"give one visible character, not {value!r}")
    return value


def unlabelled_read_options(command: Command) -> Command:
    """The options for reading a data file, handed to the command as one `read_options`."""

    @click.option(
        "--text-column",
        "text_columns",
        metavar="NAME|N",
        multiple=True,
        help="Only needed if it has no usual name, such as 'text'. Repeat it to join several.",
    )
    @click.option("--sheet", help="Only needed if several sheets of a workbook hold data.")
    @click.option("--header/--no-header", default=None, help="Only needed if the first row leaves it unclear.")
    @click.option("--encoding", default=ReadOptions.encoding, help="Such as cp1252, gb18030 or utf-16.")
    @click.option(
        "--quote-char", metavar="C", callback=_character, help="What quotes a CSV cell, if not \". Give '' for nothing."
    )
    @click.option(
        "--escape-char", metavar="C", callback=_character, help="What a CSV file puts before a quote mark, such as \\."
    )
    @wraps(command)
    def with_read_options(**values: Any) -> None:
        fields = {name: values.pop(name) for name in ReadOptions.__dataclass_fields__ if name in values}
        command(read_options=ReadOptions(**fields), **values)

    return with_read_options


def read_options(command: Command) -> Command:
    column = click.option(
        "--label-column",
        "label_columns",
        metavar="NAME|N",
        multiple=True,
        help="Only needed if it has no usual name, such as 'label'. Repeat it if each label has a 0/1 column.",
    )
    separator = click.option("--label-separator", metavar="TEXT", help="What stands between a row's several labels.")
    return unlabelled_read_options(column(separator(command)))


def was_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is not click.ParameterSource.DEFAULT


def flag_of(name: str) -> str:
    return next(param.opts[0] for param in click.get_current_context().command.params if param.name == name)


def require_extra(extra: str, needed_by: str, *packages: str) -> None:
    for package in packages:
        if find_spec(package) is None:
            raise click.ClickException(
                f"{needed_by} needs {package}; in a clone of textcnn-serve, run: pip install '.[{extra}]'"
            )


def require_train_extra() -> None:
    require_extra("train", "this command", "torch", "onnx", "onnxscript")


def precision_for(graph: Graph, wanted: Precision) -> Precision:
    if graph == "conv" and wanted == "int8" and was_given("precision"):
        raise click.UsageError("--precision int8 is for lookup tables, and the conv graph has none")
    return "float32" if graph == "conv" else wanted
