"""What a bundle says about itself: the types behind `config.json`."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec

from textcnn_model.architecture.layers import Architecture, Count, Positive
from textcnn_model.architecture.padding import Padding, Side
from textcnn_model.architecture.tables import Sums, TablesRecord

FORMAT_VERSION = 4
UNKNOWN_ID = 1
SEPARATOR = "\0"
CONFIDENCE_EDGES = tuple(tenth / 10 for tenth in range(1, 10))
LENGTH_EDGES = tuple(2.0**power for power in range(15))

Rate = Annotated[float, msgspec.Meta(ge=0, le=1)]
Graph = Literal["lookup", "conv"]
Device = Literal["auto", "cpu", "cuda"]


class TextRules(msgspec.Struct, frozen=True):
    """How a text becomes the graph's input, beyond what `tokenizer.json` says."""

    max_tokens: Positive
    padding: Padding = Padding()
    truncation_side: Side = "right"  # The end that is cut off.
    unknown_id: Count | None = UNKNOWN_ID
    drop_unknown: bool = False
    special_tokens: bool = False  # Whether the tokenizer adds its own, such as [CLS].
    joinable: bool = False  # Whether `SEPARATOR` is the pad token, and the texts on either side of it are read apart.

    @property
    def max_characters(self) -> int:
        """The tokenizer reads all that it is given before it truncates, and 16 MB can cost it gigabytes."""
        return max(2**18, 16 * self.max_tokens)


class Target(msgspec.Struct, frozen=True):
    """A label is given if its probability reaches `threshold`, which was chosen for that precision or recall."""

    label: str
    measure: Literal["precision", "recall"]
    rate: Rate
    threshold: Rate = 0.5


class TargetScores(msgspec.Struct, frozen=True):
    target: Target
    precision: float
    recall: float
    interval: tuple[float, float]  # Of the target's measure, at 95% confidence.


class Scores(msgspec.Struct, frozen=True):
    """How well a model did on labelled rows. Rates run from 0 to 1."""

    rows: int
    accuracy: float  # With several labels a row, all of them must be right.
    accuracy_interval: tuple[float, float]  # At 95% confidence.
    macro_f1: float
    calibration_error: float
    threshold: float | None = None
    coverage: float | None = None  # The rows that were kept: not abstained on.
    kept_accuracy: float | None = None
    kept_accuracy_interval: tuple[float, float] | None = None
    unseen_rows: int = 0  # With a label that the model never saw.
    unseen_accepted: float | None = None  # The share of those that were kept.
    micro_f1: float | None = None  # Multi-label only, as is the next.
    precision_at: dict[int, float] = {}  # The share of a row's k likeliest labels that apply.
    targets: tuple[TargetScores, ...] = ()

    @property
    def headline(self) -> float:
        return self.accuracy if self.micro_f1 is None else self.micro_f1


class TokenRates(msgspec.Struct, frozen=True):
    unknown: float  # of tokens
    truncated: float  # of texts


class Histogram(msgspec.Struct, frozen=True):
    """`counts[i]` values were at least `edges[i - 1]` and below `edges[i]`. The first and last bins are open."""

    edges: tuple[float, ...]
    counts: tuple[int, ...]


class Distribution(msgspec.Struct, frozen=True):
    """What a model's traffic looks like, whatever the true labels. Confidence is a text's highest probability."""

    predicted_labels: dict[str, int]
    confidence: Histogram
    tokens: Histogram


class TeacherRecord(msgspec.Struct, frozen=True):
    """The sentence encoders that labelled more texts for a model."""

    encoders: tuple[str, ...]
    unlabelled_texts: int
    made_up_texts: int
    accuracy_without: float | None  # Of the same recipe with no teacher. For a multi-label model it is micro-F1.


class TrainingRecord(msgspec.Struct, frozen=True):
    """How a model was trained, and how it did on rows that it was not trained on."""

    date: datetime
    data_fingerprint: str
    rows: int
    embeddings: str
    variant: str
    tokenizer: str
    epochs: int
    seed: int
    temperature: float  # Already folded into the weights.
    token_rates: TokenRates
    validation: Scores | None
    validation_distribution: Distribution | None
    data_file: str | None = None  # Its name, without the folders.
    target_accuracy: float | None = None
    validation_folds: int = 0  # The runs that held rows out. With none, the model itself was measured.
    teacher: TeacherRecord | None = None
    why_no_teacher: str | None = None
    labels_with_no_rows: tuple[str, ...] = ()  # They were learnt from their names alone.
    commonest_share: float | None = None  # The accuracy of always giving the commonest answer.
    suspected_noise: float | None = None  # About how many labels are wrong, if that seems to hold the model back.


class ImportRecord(msgspec.Struct, frozen=True):
    """How a model that was trained elsewhere was checked against the original."""

    date: datetime
    verified: bool
    references: int = 0
    largest_difference: float | None = None
    untested: tuple[str, ...] = ()  # The text rules that no reference tried.


class QuantizationRecord(msgspec.Struct, frozen=True):
    """How a graph with int8 tables compared with the float32 one."""

    sums: Sums
    texts: int
    agreement: float  # The share of those that got the same labels, and the same decision to abstain.
    largest_change: float  # In a probability.


class Config(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    labels: Annotated[tuple[str, ...], msgspec.Meta(min_length=2)]
    label_thresholds: tuple[float, ...] | None = None  # Multi-label only: the probability from which each applies.
    threshold: Rate | None = None  # The certainty under which the model abstains.
    targets: tuple[Target, ...] = ()
    text_fields: tuple[str, ...] = ()  # The columns that were joined to make a text.
    text_rules: TextRules
    architecture: Architecture | None  # None is a graph that was imported as it is.
    graph: Graph | Literal["imported"] = "lookup"
    tables: TablesRecord | None = None  # Only a lookup graph has them.
    end_id: Count | None = None  # An id that the graph ignores after a text, so that it can fill out a batch.
    fixed_batch: Positive | None = None  # The only number of texts that the graph takes.
    training: TrainingRecord | None = None
    imported: ImportRecord | None = None
    quantization: QuantizationRecord | None = None
    checksums: dict[str, str] = {}  # file name -> SHA-256

    def __post_init__(self) -> None:
        multi_label = self.architecture.multi_label if self.architecture else self.multi_label
        if multi_label != self.multi_label or len(self.label_thresholds or ()) != len(self.labels) * multi_label:
            raise ValueError("a multi-label model, and no other, has one threshold for each label")
        if not {target.label for target in self.targets} <= set(self.labels):
            raise ValueError("a target is for a label that the model does not have")

    @property
    def multi_label(self) -> bool:
        return self.label_thresholds is not None

    def threshold_for(self, override: float | None) -> float | None:
        return self.threshold if override is None else override

    @property
    def missed_its_target(self) -> bool:
        return bool(self.training and self.training.target_accuracy and self.threshold is None)
