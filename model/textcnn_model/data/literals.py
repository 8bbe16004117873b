"""Lists and objects that JSON, Python, NumPy, Spark or fastText wrote into one cell of a CSV file or a sheet."""

import ast
import json
import re
import warnings
from contextlib import suppress

_QUOTED = r"""u?'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_BARE = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?|true|false|none|null|nan"
_ITEM = re.compile(rf"(?<![^\s,:])(?:{_QUOTED}|{_BARE})(?![^\s,:])", re.IGNORECASE)
_NUMPY_SCALAR = re.compile(rf"np\.\w++\(({_QUOTED}|{_BARE})\)|np\.(True|False)_")
# Also R's vectors, tensors, and the long arrays whose middle NumPy leaves out.
_START = re.compile(r"""(?:c|array|tensor)?[\[({]\s*(?:['"]|[\[({]\s*['"\d])|\[[\d\s.,]+\s\.\.\.""")


def parse_literal(cell: str) -> list[str] | dict[str, str] | None:
    """None for anything else, such as `[urgent]`, `(1)` or the range `(0, 10]`. Numbers keep their spelling."""
    if cell.startswith("__label__"):
        return [label.strip(" ,") for label in cell.split("__label__")[1:]]
    if cell == "set()":
        return []
    brackets = cell[:1] + cell[-1:]
    if brackets not in ("[]", "()", "{}") or (brackets == "()" and "," not in cell and cell != "()"):
        return None
    inside = _NUMPY_SCALAR.sub(lambda scalar: scalar[1] or scalar[2], cell[1:-1])
    between = _ITEM.sub("", inside)
    with suppress(ValueError, SyntaxError):
        items = list(map(_unquoted, _ITEM.findall(inside)))
        if not between.replace(",", "").strip():
            return items
        if brackets == "{}" and re.fullmatch(r"(?::,)*+:,?", "".join(between.split())):
            return dict(zip(items[::2], items[1::2], strict=True))
    return None


def parse_unquoted_list(cell: str) -> list[str] | None:
    """Spark's `[a, b]` and PostgreSQL's `{a,b}`. One such cell alone could be a label."""
    return list(map(str.strip, cell[1:-1].split(","))) if cell[:1] + cell[-1:] in ("[]", "{}") else None


def starts_like_a_literal(cell: str) -> bool:
    return _START.match(cell) is not None


def _unquoted(item: str) -> str:
    if item[-1] not in "'\"":
        return "" if item.lower() in ("none", "null", "nan") else item.removesuffix(".")
    try:
        text: str = json.loads(item)  # Python's parser would not join the halves of an escaped emoji.
    except ValueError:
        with warnings.catch_warnings(action="ignore"):  # About unknown escapes.
            text = ast.literal_eval(item)
    return text.encode().decode().strip()  # Fails on half a character.
