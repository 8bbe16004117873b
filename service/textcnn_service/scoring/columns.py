"""The columns that scoring adds."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import msgspec
import pyarrow as pa

from textcnn_model.errors import listing
from textcnn_model.prediction import Prediction
from textcnn_service.scoring.errors import ScoringError
from textcnn_service.scoring.inputs import Chunk, texts_of
from textcnn_service.scoring.scorers import Scorer

Added = dict[str, list[Any]]  # Each column's values, for a chunk.


class Tally(msgspec.Struct):
    rows: int = 0
    errors: int = 0
    abstained: int = 0
    truncated: int = 0
    labels: dict[str, int] = {}  # Of the rows that were not abstained on.
    versions: dict[str, int] = {}

    def add(self, other: "Tally") -> None:
        self.rows += other.rows
        self.errors += other.errors
        self.abstained += other.abstained
        self.truncated += other.truncated
        self.labels = dict(Counter(self.labels) + Counter(other.labels))
        self.versions = dict(Counter(self.versions) + Counter(other.versions))


@dataclass(frozen=True)
class Wishes:
    probabilities: bool = False
    top_k: int = 0
    threshold: float | None = None
    prefix: str = ""
    replace_columns: bool = False
    mixed_versions: bool = False


class AddedColumns:
    def __init__(self, scorer: Scorer, wishes: Wishes, more: Iterable[pa.Field] = ()) -> None:
        """The values of `more` columns come from the caller."""
        self._scorer, self._wishes = scorer, wishes
        self._top_k = min(wishes.top_k, len(scorer.labels))
        if scorer.multi_label:
            fields = [("predicted_labels", pa.list_(pa.string()))]
        else:
            fields = [("predicted_label", pa.string()), ("predicted_score", pa.float64())]
        fields += [("abstained", pa.bool_()), ("model_version", pa.string()), ("prediction_error", pa.string())]
        if wishes.threshold is not None:
            fields += [("certainty", pa.float64())]
        for rank in range(1, self._top_k + 1):
            fields += [(f"top_{rank}_label", pa.string()), (f"top_{rank}_score", pa.float64())]
        if wishes.probabilities:
            fields += [(f"probability_{label}", pa.float64()) for label in scorer.labels]
        fields += [(field.name, field.type) for field in more]
        self.schema = pa.schema((wishes.prefix + name, kind) for name, kind in fields)
        self._names = set(self.schema.names)

    def check_against(self, names: Iterable[str]) -> None:
        if not self._wishes.replace_columns and (taken := [name for name in names if name in self._names]):
            raise ScoringError(
                f"the input already has {listing(taken, 5)}; "
                "keep those with a --prefix for the new columns, or give them up with --replace-columns"
            )

    def for_chunk(self, chunk: Chunk, more: Iterable[list[Any]] = ()) -> tuple[Added, Tally]:
        texts, problems = texts_of(chunk)
        probabilities_needed = None if self._wishes.probabilities else max(self._top_k, 1)  # None is all of them.
        predictions, versions = self._scorer.score(texts, probabilities_needed, self._wishes.threshold)
        tally = Tally(len(chunk), len(problems), versions=Counter(versions))
        self._check_model(tally.versions, predictions)
        abstained = [each.abstained for each in predictions]
        tally.abstained, tally.truncated = sum(abstained), sum([each.truncated for each in predictions])
        columns: list[list[Any]]
        if self._scorer.multi_label:
            columns = [[each.labels for each in predictions]]
            tally.labels = Counter(label for each in predictions if not each.abstained for label in each.labels or ())
        else:
            columns = [[each.label for each in predictions], [each.score for each in predictions]]
            tally.labels = Counter([each.label or "" for each in predictions if not each.abstained])
        columns += [abstained, versions, [None] * len(texts), *self._optional_columns(predictions)]
        added = dict(zip(self.schema.names, [*map(_spread(len(chunk), problems), columns), *more], strict=True))
        for index, problem in problems.items():
            added[f"{self._wishes.prefix}prediction_error"][index] = problem
        return added, tally

    def _optional_columns(self, predictions: list[Prediction]) -> Iterable[list[Any]]:
        if self._wishes.threshold is not None:
            yield [each.certainty for each in predictions]
        if self._top_k:
            ranked = [sorted(each.probabilities.items(), key=lambda item: -item[1]) for each in predictions]
            for rank in range(self._top_k):
                yield from ([each[rank][part] for each in ranked] for part in (0, 1))
        if self._wishes.probabilities:
            yield from ([each.probabilities[label] for each in predictions] for label in self._scorer.labels)

    def _check_model(self, versions: Iterable[str], predictions: list[Prediction]) -> None:
        scorer = self._scorer
        if not (others := sorted(set(versions) - {scorer.version})):
            return
        change = f"the server's model changed from version {scorer.version} to {others[0]}"
        for each in predictions:
            other_labels = self._wishes.probabilities and each.probabilities.keys() != set(scorer.labels)
            if other_labels or len(each.probabilities) < self._top_k or (each.label is None) != scorer.multi_label:
                raise ScoringError(f"{change}, whose labels need other columns; run this again to start afresh")
        if not self._wishes.mixed_versions:
            raise ScoringError(
                f"{change}; add --mixed-versions to carry on, with each row marked by its version, "
                "or run this again as it is to score every row with the new one"
            )


def _spread(rows: int, skipped: dict[int, str]) -> Callable[[list[Any]], list[Any]]:
    """Leave a gap for each row that was not scored."""

    def spread(values: list[Any]) -> list[Any]:
        remaining = iter(values)
        return [None if index in skipped else next(remaining) for index in range(rows)] if skipped else values

    return spread
