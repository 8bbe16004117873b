"""A scoring job on one machine."""

import gc
import logging
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Never

from tqdm import tqdm

from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.table import Chunk
from textcnn_model.stores.path import StorePath
from textcnn_service.ordered import map_on_threads
from textcnn_service.scoring import sources
from textcnn_service.scoring.columns import AddedColumns, OutputOptions, Stats
from textcnn_service.scoring.errors import ScoringError, ServerUnavailableError
from textcnn_service.scoring.forks import map_on_forks
from textcnn_service.scoring.inputs import Input
from textcnn_service.scoring.outputs import Delimited, Rendered, output_kind
from textcnn_service.scoring.scorers import Scorer
from textcnn_service.scoring.store_workspace import workspace_for
from textcnn_service.scoring.workspace import SPOOL_PREFIX, Progress, Workspace

logger = logging.getLogger(__name__)

_LINE_BY_LINE = (".csv", ".tsv", ".jsonl", ".ndjson", ".txt")
MAX_ADDED_CELLS = 2**21  # In a chunk, so that the probabilities of many labels fit in memory.


@dataclass(frozen=True)
class ScoringJob:
    files: Sequence[Path]
    out: Path
    overwrite: bool
    read_options: ReadOptions
    output_options: OutputOptions
    stream_suffix: str | None = None  # The format of standard input, if the user gave it.
    mixed_versions: bool = False

    def fingerprint(self, inputs: Iterable[str], model_version: str, columns: Sequence[str]) -> dict[str, str]:
        """Everything that the output depends on. Unfinished work is resumed only if this is the same."""
        return {
            "input": " ".join(inputs),
            "model": model_version,
            "options": repr((self.read_options, self.output_options, self.stream_suffix)),
            "columns": repr(columns),
            "release": version("textcnn-serve"),
        }


def run_job(job: ScoringJob, load_scorer: Callable[[], Scorer]) -> Stats:
    kind = output_kind(job.out)
    for path in job.files:
        if not sources.is_stream(path):
            sources.stamp(path)  # A mistyped name fails here, before any folder is made.
    with workspace_for(job.out, job.overwrite, is_folder=False) as workspace, ExitStack() as cleanup:
        files = [_as_a_file(path, job, workspace, cleanup) for path in job.files]
        parts = sources.parts_to_score(files, job.out)
        stamps = sources.stamps(files, parts)
        hashes = [f"{sources.content_hash(part.path)}{part.partitions}" for part in parts]
        scorer = load_scorer()
        inputs = [Input(part, replace(job.read_options, model_fields=scorer.text_fields)) for part in parts]
        added = AddedColumns(scorer, job.output_options)
        for each in inputs:
            each.table.chunk_rows = max(1, min(each.table.chunk_rows, MAX_ADDED_CELLS // len(added.names)))
        # An input that the output replaces has no other copy, so its cells must not change.
        replaced = [
            each for each in inputs if sources.is_replaced_by(each.path, job.out, workspace.folder in each.path.parents)
        ]
        if replaced and kind is Delimited and job.output_options.escape_formulas:
            logger.info("The output replaces its input, so no ' is put before that file's formula-like cells")
        output = kind(job.out, inputs, added, unescaped=replaced)
        fingerprint = job.fingerprint(hashes + ["replaced"] * len(replaced), scorer.version, list(added.names))
        progress = workspace.resume(fingerprint, may_differ={"model"} if job.mixed_versions else set())
        if progress.stats.versions.keys() - {scorer.version} and not job.mixed_versions:
            raise ScoringError("the unfinished run has several versions' rows; add --mixed-versions to carry on")

        def process(item: tuple[int, Chunk]) -> tuple[Rendered, Stats]:
            source, chunk = inputs[item[0]], item[1]
            columns, stats = added.predict(*source.texts(chunk))
            return output.render(source, chunk, columns), stats

        gc.freeze()
        gc.set_threshold(100_000)  # Rows hold no cycles, and looking for them would cost a tenth of the time.
        spread = map_on_forks if scorer.may_fork and scorer.concurrency > 1 else map_on_threads
        chunks = ((index, chunk) for index, each in enumerate(inputs) for chunk in each.chunks())
        try:
            with closing(spread(process, islice(chunks, progress.chunks, None), scorer.concurrency)) as rendered:
                _append(output.start(), rendered, workspace, progress, inputs)
        except ServerUnavailableError as error:
            raise ScoringError(
                f"{error}; {progress.stats.rows:,} rows are kept, and the same command resumes"
            ) from error
        if stamps != sources.stamps(files, parts):
            workspace.discard()
            raise ScoringError("the input changed while it was being read; run this again once it is complete")
        finished = output.finish(workspace.work)
        cleanup.close()
        workspace.publish(finished, progress)
        return progress.stats


def _append(
    start: Rendered,
    chunks: Iterable[tuple[Rendered, Stats]],
    workspace: Workspace,
    progress: Progress,
    inputs: Sequence[Input],
) -> None:
    if progress.chunks:
        logger.info("Resuming after row %s", f"{progress.stats.rows:,}")
    total = _rough_rows(inputs) if sys.stderr.isatty() else None
    with workspace.work.open("ab") as file, progress_bar(total, progress.stats.rows) as bar:

        def write(rendered: Rendered) -> None:
            file.write(rendered.content)
            file.flush()
            progress.size += len(rendered.content)
            progress.checksum = zlib.crc32(rendered.content, progress.checksum)
            progress.stats.escaped += rendered.escaped

        file.truncate(progress.size)
        if not progress.size:
            write(start)
        for rendered, stats in chunks:
            write(rendered)
            progress.chunks += 1
            progress.stats.add(stats)
            workspace.save(progress)
            bar.update(stats.rows)


def progress_bar(total: int | None, done: int) -> "tqdm[Never]":
    return tqdm(None, "Scoring", total, initial=done, unit=" rows", unit_scale=True, leave=False, disable=None)


def _rough_rows(inputs: Sequence[Input]) -> int | None:
    total = 0
    for each in inputs:
        if each.table.row_count is not None:
            total += each.table.row_count
        elif isinstance(each.path, StorePath):  # Counting would download it twice.
            return None
        elif each.path.is_file() and each.path.name.lower().removesuffix(".gz").endswith(_LINE_BY_LINE):
            total += sources.count_lines(each.path)
        else:
            return None
    return total


def _as_a_file(path: Path, job: ScoringJob, workspace: Workspace, cleanup: ExitStack) -> Path:
    if not sources.is_stream(path):
        return path
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix=SPOOL_PREFIX, dir=workspace.folder)))
    stream = sys.stdin.buffer if path == sources.STANDARD_INPUT else cleanup.enter_context(path.open("rb"))
    return sources.spool(stream, folder / "standard input", job.stream_suffix or "".join(path.suffixes))
