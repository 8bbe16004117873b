"""Options that are declared once, as the fields of a dataclass, for both Python and the command line."""

import os
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, field, fields
from typing import Any, NamedTuple

import msgspec

from textcnn_model.errors import InvalidInputError


class Declared(NamedTuple):
    field: str
    name: str  # In Python. The command line spells it with dashes.
    kind: Any
    default: Any
    help: str
    metavar: str | None = None
    shown_default: str | None = None


def option(default: Any, help: str, name: str = "", metavar: str | None = None, shown: str | None = None) -> Any:
    metadata = {"name": name, "rest": (help, metavar, shown)}
    return (
        field(default_factory=dict, metadata=metadata) if default == {} else field(default=default, metadata=metadata)
    )


def options_of(holder: Any) -> Iterator[Declared]:
    for each in (each for each in fields(holder) if each.metadata):
        default = {} if each.default is MISSING else each.default
        yield Declared(each.name, each.metadata["name"] or each.name, each.type, default, *each.metadata["rest"])


def checked_options(options: Mapping[str, Any], *holders: Any) -> list[dict[str, Any]]:
    """For each dataclass, the values for its fields. An option that is None keeps its default."""
    declared = [list(options_of(holder)) for holder in holders]
    names = [each.name for own in declared for each in own]
    if unknown := sorted(options.keys() - names):
        raise InvalidInputError(f"there is no option {unknown[0]!r}; the options are {', '.join(names)}")
    return [
        {each.field: _converted(each, options[each.name]) for each in own if options.get(each.name) is not None}
        for own in declared
    ]


def described(*holders: Any) -> str:
    """For a docstring."""
    lines = (f"{each.name}={each.default!r}: {each.help}" for holder in holders for each in options_of(holder))
    return "\n".join(textwrap.fill(line, 110, initial_indent="    ", subsequent_indent="        ") for line in lines)


def _converted(declared: Declared, value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's numbers, as a grid search gives them.
    if isinstance(declared.default, tuple) and not isinstance(value, list | tuple):
        value = [value]
    if isinstance(value, Mapping):  # Labels may be numbers.
        value = {str(label): rate for label, rate in value.items()}
    elif declared.kind == tuple[str, ...]:  # So may columns.
        value = list(map(str, value))
    try:
        return msgspec.convert(os.fspath(value) if isinstance(value, os.PathLike) else value, declared.kind)
    except msgspec.ValidationError as error:
        raise InvalidInputError(f"{declared.name} cannot be {value!r}: {error}") from error
