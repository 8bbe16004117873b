"""Arguments and options that several commands share."""

import re
from collections.abc import Callable, Collection, Container
from functools import reduce, wraps
from pathlib import Path
from typing import Any, cast, get_args

import click
from msgspec import inspect as types

from textcnn_model.bundle.config import Device, Graph
from textcnn_model.data.read_options import LABEL_OPTIONS, ReadOptions
from textcnn_model.declared import Declared, checked_options, options_of
from textcnn_model.errors import InvalidInputError
from textcnn_model.paths import STORES, STORES_AND_HUB, location
from textcnn_model.stores.path import Address

Command = Callable[..., None]
POSITIVE = click.IntRange(min=1)


class _Location(click.Path):
    def __init__(self, schemes: Collection[str] = (), allow_dash: bool = False) -> None:
        super().__init__(path_type=Path, allow_dash=allow_dash)
        self._schemes = schemes

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            path = location(value, self._schemes)
        except InvalidInputError as error:
            self.fail(str(error), param, ctx)
        return path if isinstance(path, Address) else super().convert(path, param, ctx)

    def split_envvar_value(self, rv: str) -> list[str]:
        return re.split(":(?!//)", rv)


class _Rate(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        rate: float = click.FLOAT.convert(value, param, ctx)
        if not (0 < rate <= 1 or (rate == 0 and not self.min_open)):  # Written so that NaN fails.
            self.fail(f"{value} is not a rate {'above' if self.min_open else 'from'} 0, up to 1; write 97% as 0.97")
        return rate


PATH, PATH_OR_STORE, MODEL = _Location(), _Location(STORES), _Location(STORES_AND_HUB)
DATA_OR_DASH = _Location(STORES, allow_dash=True)
RATE, POSITIVE_RATE = _Rate(0, 1), _Rate(0, 1, min_open=True)

model = click.argument("model", type=MODEL)
files = click.argument("files", nargs=-1, required=True, type=PATH_OR_STORE)
label_names = click.option(
    "--labels",
    "label_names",
    type=PATH_OR_STORE,
    metavar="NAMES",
    help="A file with one label on each line. A tab and a description may follow the label.",
)
out = click.option("--out", type=PATH_OR_STORE, required=True, help="The model folder to write.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace the model at --out when the new one is ready.")
graph = click.option(
    "--graph",
    type=click.Choice(get_args(Graph)),
    default="lookup",
    help="The kind of ONNX graph. lookup is many times faster, and conv needs less memory.",
)
sheet_out = click.option("--out", type=PATH, required=True, help="The .csv, .tsv, .jsonl or .xlsx file to write.")
overwrite_sheet = click.option("--overwrite", is_flag=True, help="Replace the file at --out.")
threshold = click.option(
    "--threshold", type=RATE, show_default="the model's", help="Abstain when the certainty is below this value."
)
device = click.option(
    "--device",
    type=click.Choice(get_args(Device)),
    default="auto",
    envvar="TEXTCNN_DEVICE",
    show_envvar=True,
    help="Where to run. auto uses a CUDA GPU if there is one that works, and otherwise the CPU.",
)


def declared(holder: Any, only: Container[str] | None = None) -> Callable[[Command], Command]:
    """The options that a dataclass declares. The command gets those that were given, under their names in Python."""

    def with_options(command: Command) -> Command:
        own = [each for each in options_of(holder) if only is None or each.field in only]

        @wraps(command)
        def with_given(**values: Any) -> None:
            command(**values | {each.name: None for each in own if not was_given(each.name)})

        return reduce(lambda inner, each: _as_option(each)(inner), reversed(own), cast(Command, with_given))

    return with_options


def unlabelled_read_options(command: Command) -> Command:
    """The options for reading a file of texts, handed to the command as one `read_options`."""

    @declared(ReadOptions, ReadOptions.__dataclass_fields__.keys() - LABEL_OPTIONS)
    @wraps(command)
    def with_read_options(**values: Any) -> None:
        given = {each.name: values.pop(each.name, None) for each in options_of(ReadOptions)}
        command(read_options=ReadOptions(**checked_options(given, ReadOptions)[0]), **values)

    return with_read_options


def _as_option(option: Declared) -> Callable[[Command], Command]:
    flag, default, kind = f"--{option.name.replace('_', '-')}", option.default, types.type_info(option.kind)
    settings: dict[str, Any] = {"default": default, "metavar": option.metavar, "show_default": option.shown_default}
    match kind.types[0] if isinstance(kind, types.UnionType) else kind:
        case types.LiteralType():
            settings["type"] = click.Choice(get_args(option.kind))
        case types.IntType(ge=low, le=high):
            settings["type"] = click.IntRange(low, high)
        case types.FloatType():
            settings["type"] = POSITIVE_RATE
        case types.BoolType():
            flag, settings["is_flag"] = flag if default is False else f"{flag}/--no-{flag[2:]}", True
        case types.VarTupleType(item_type=types.IntType()):
            settings |= {"default": ",".join(map(str, default)), "callback": _numbers}
        case types.VarTupleType():
            settings["multiple"] = True
        case types.DictType():
            settings |= {"default": (), "multiple": True, "metavar": "LABEL=RATE", "callback": _rates}
    return click.option(flag, help=option.help, **settings)


def _numbers(ctx: click.Context, param: click.Parameter, value: str) -> tuple[int, ...]:
    return tuple(POSITIVE(each, param, ctx) for each in value.split(","))


def _rates(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, float]:
    pairs = [value.rpartition("=") for value in values]
    if not all(label.strip() for label, _, _ in pairs):
        raise click.BadParameter("give a label and a rate, as in spam=0.99")
    return {label.strip(): POSITIVE_RATE(rate, param, ctx) for label, _, rate in pairs}


def was_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is not click.ParameterSource.DEFAULT


def flag_of(name: str) -> str:
    return next(param.opts[0] for param in click.get_current_context().command.params if param.name == name)
