"""Compare an imported model with the original's own predictions."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import msgspec

from textcnn_export.importing.candidate import Candidate
from textcnn_export.importing.diagnosis import TOLERANCE, likely_cause
from textcnn_export.importing.files import Reference
from textcnn_model.bundle.config import ImportRecord
from textcnn_model.errors import ForeignModelError, listing
from textcnn_model.runtime.tokenizer import TextTokenizer
from textcnn_model.training.recipe import Recipe


def verify(candidate: Candidate, references: Sequence[Reference] | None) -> ImportRecord:
    now = datetime.now(UTC).replace(microsecond=0)
    if references is None:
        return ImportRecord(now, verified=False)
    differences = candidate.differences(references)
    if differences.max() > TOLERANCE:
        worst = references[int(differences.argmax())]
        raise ForeignModelError(
            f"{(differences > TOLERANCE).sum():,} of {len(references):,} references differ by over {TOLERANCE:.0e}, "
            f"the worst by {differences.max():.1e} (line {worst.line}, {listing([worst.text])}); nothing was written. "
            f"{likely_cause(candidate, references)}."
        )
    untested = tuple(_untested(candidate, [reference.text for reference in references]))
    return ImportRecord(now, True, len(references), float(differences.max()), untested)


def _untested(candidate: Candidate, texts: list[str]) -> Iterator[str]:
    rules = candidate.rules
    token_ids, truncated = candidate.tokenizer.encode(texts)
    keeping = TextTokenizer(candidate.tokenizing.compiled, msgspec.structs.replace(rules, drop_unknown=False))
    with_unknowns, _ = keeping.encode(texts)
    if rules.max_tokens != Recipe.max_tokens and not any(truncated):
        yield f"truncation (no text is over the length of {rules.max_tokens:,} tokens)"
    padded_below = rules.padding.longest or rules.padding.shortest
    if 1 < padded_below <= min(map(len, token_ids)):
        yield f"padding (no text is under {padded_below:,} tokens)"
    if rules.unknown_id is not None and not any(rules.unknown_id in ids for ids in with_unknowns):
        yield "unknown tokens (no text has an unknown token)"
    if all(text == text.lower() for text in texts):
        yield "lower-casing (no text has a capital)"
    spaces_at_both_ends = any(text[:1].isspace() for text in texts) and any(text[-1:].isspace() for text in texts)
    if candidate.settings.tokenizer in ("char", "space") and not spaces_at_both_ends:
        yield "stripping (it takes a text that starts with a space, and one that ends with one)"
