"""Links and HTML. A model that has hardly seen them is only misled by them, so its tokenizer drops them."""

import re
from collections import Counter
from collections.abc import Sequence

from textcnn_model.data.example import Example

# Python and the tokenizer both read these. Each stops at a bracket or a space, so neither can take quadratic time.
# Neither crosses the NUL that stands between the texts of a batch.
_PATTERNS = (
    r"</?[A-Za-z][A-Za-z0-9]*(?:\s[^<>\x00]*=[^<>\x00]*)?\s*/?>|<![Dd][^<>\x00]*>|&(?:nbsp|amp|quot|lt|gt|#[0-9]+);",
    r"(?:[Hh][Tt][Tt][Pp][Ss]?://|[Ww][Ww][Ww]\.)[!#-;=?-~]+",
)
_MIN_TEXTS = 3
_COMMON_SHARE, _COMMON_SHARE_OF_A_LABEL = 0.02, 0.05


def markup_to_ignore(examples: Sequence[Example]) -> tuple[str, ...]:
    """The kinds that are rare in every label. Others may be clues, as links are in spam, and the model learns them."""
    sizes, ignored = Counter(label for example in examples for label in example.labels), []
    for pattern in _PATTERNS:
        search = re.compile(pattern).search
        having = [example for example in examples if search(example.text)]
        by_label = Counter(label for example in having for label in example.labels)
        in_a_label = any(
            count >= max(_MIN_TEXTS, _COMMON_SHARE_OF_A_LABEL * sizes[label]) for label, count in by_label.items()
        )
        if not in_a_label and len(having) < _COMMON_SHARE * len(examples):
            ignored.append(pattern)
    return tuple(ignored)
