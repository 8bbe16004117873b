"""The columns that scoring adds."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from operator import not_
from typing import Any

import msgspec
import pyarrow as pa

from textcnn_model.errors import listing
from textcnn_model.options import Options
from textcnn_model.prediction import PROBABILITY_PREFIX
from textcnn_model.results import Results
from textcnn_service.scoring.errors import ScoringError
from textcnn_service.scoring.scorers import RemoteResults, Scorer

Added = dict[str, Sequence[Any]]  # Each column's values, for a chunk.


class Stats(msgspec.Struct):
    rows: int = 0
    errors: int = 0
    abstained: int = 0
    truncated: int = 0
    escaped: int = 0  # Cells, not rows.
    labels: dict[str, int] = {}  # Of the rows that were not abstained on.
    versions: dict[str, int] = {}

    def add(self, other: "Stats") -> None:
        self.rows += other.rows
        self.errors += other.errors
        self.abstained += other.abstained
        self.truncated += other.truncated
        self.escaped += other.escaped
        for counts, more in ((self.labels, other.labels), (self.versions, other.versions)):
            counts.update({name: counts.get(name, 0) + count for name, count in more.items()})


@dataclass(frozen=True)
class OutputOptions:
    prediction: Options
    probabilities: bool = False
    prefix: str = ""
    replace_columns: bool = False
    escape_formulas: bool = True


class AddedColumns:
    def __init__(self, scorer: Scorer, options: OutputOptions, more: Iterable[pa.Field] = ()) -> None:
        """The values of `more` columns come from the caller."""
        self._scorer, self.options = scorer, options
        self._top_k = min(options.prediction.top_k or 0, len(scorer.labels))
        self._request = Options(
            None if options.probabilities else self._top_k or 1, False, options.prediction.threshold
        )
        if scorer.multi_label:
            fields = [("predicted_labels", pa.list_(pa.string()))]
        else:
            fields = [("predicted_label", pa.string()), ("predicted_score", pa.float64())]
        fields += [("abstained", pa.bool_()), ("model_version", pa.string()), ("prediction_error", pa.string())]
        if self._request.threshold is not None:
            fields += [("certainty", pa.float64())]
        for rank in range(1, self._top_k + 1):
            fields += [(f"top_{rank}_label", pa.string()), (f"top_{rank}_score", pa.float64())]
        if options.probabilities:
            fields += [(PROBABILITY_PREFIX + label, pa.float64()) for label in scorer.labels]
        self._predicted_count = len(fields)
        fields += [(field.name, field.type) for field in more]
        self.schema = pa.schema((options.prefix + name, kind) for name, kind in fields)
        self.names = dict.fromkeys(self.schema.names)

    def check_against(self, names: Iterable[str]) -> None:
        if not self.options.replace_columns and (taken := [name for name in names if name in self.names]):
            raise ScoringError(
                f"the input already has {listing(taken, 5)}; "
                "keep those with a --prefix for the new columns, or give them up with --replace-columns"
            )

    def predict(
        self, texts: list[str], problems: dict[int, str], more: Iterable[Sequence[Any]] = ()
    ) -> tuple[Added, Stats]:
        """The rows in `problems` have no text among `texts`, and get only their reason."""
        columns: list[list[Any]] = [[] for _ in range(self._predicted_count)]
        stats = Stats(rows=len(problems), errors=len(problems))
        for block, block_stats in self._scorer.in_blocks(texts, self._request, self._columns) if texts else ():
            stats.add(block_stats)
            for column, values in zip(columns, block, strict=True):
                column += values
        if problems:
            columns = [
                [None if row in problems else next(each) for row in range(stats.rows)] for each in map(iter, columns)
            ]
        added: Added = dict(zip(self.names, [*columns, *more], strict=True))
        if problems:
            added[f"{self.options.prefix}prediction_error"] = list(map(problems.get, range(stats.rows)))
        return added, stats

    def _columns(self, results: Results | RemoteResults, version: str) -> tuple[list[Sequence[Any]], Stats]:
        """In the order of `schema`."""
        abstained, multi_label = results.abstained, self._scorer.multi_label
        rows = len(abstained)
        columns: list[Sequence[Any]] = [results.labels or []] if multi_label else [results.label, results.score]
        kept = compress(columns[0], map(not_, abstained))
        counts = Counter(chain.from_iterable(kept) if multi_label else kept)
        columns += [abstained, [version] * rows, [None] * rows]
        if self._request.threshold is not None:
            columns.append(results.certainty)
        if self._top_k:
            labels, scores = results.top(self._top_k)
            columns += chain.from_iterable(zip(zip(*labels, strict=True), zip(*scores, strict=True), strict=True))
        if self.options.probabilities:
            columns += results.probabilities.T.tolist()
        return columns, Stats(rows, 0, sum(abstained), sum(results.truncated), 0, counts, {version: rows})
