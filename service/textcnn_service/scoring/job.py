"""A scoring job on one machine."""

import gc
import logging
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import chain, islice
from pathlib import Path
from typing import Never

from tqdm import tqdm

from textcnn_model.data.read_options import ReadOptions
from textcnn_service.ordered import map_on_threads
from textcnn_service.scoring import sources
from textcnn_service.scoring.columns import AddedColumns, Tally, Wishes
from textcnn_service.scoring.errors import ScorerAwayError, ScoringError
from textcnn_service.scoring.forks import map_on_forks
from textcnn_service.scoring.inputs import Chunk, Input, ParquetInput, open_input
from textcnn_service.scoring.outputs import output_kind
from textcnn_service.scoring.scorers import Scorer
from textcnn_service.scoring.workspace import SPOOL_PREFIX, Progress, Workspace, workspace_for

logger = logging.getLogger(__name__)

_LINE_BY_LINE = (".csv", ".tsv", ".jsonl", ".ndjson", ".txt")


@dataclass(frozen=True)
class Job:
    files: Sequence[Path]
    out: Path
    overwrite: bool
    read_options: ReadOptions
    wishes: Wishes
    stream_suffix: str | None  # The format of standard input, if the user gave it.

    def identity(self, input_hashes: Iterable[str], scorer_version: str, columns: Sequence[str]) -> dict[str, str]:
        return {
            "input": " ".join(input_hashes),
            "model": scorer_version,
            "options": repr((self.read_options, replace(self.wishes, mixed_versions=False), self.stream_suffix)),
            "columns": repr(columns),
            "release": version("textcnn-serve"),
        }


def run_job(job: Job, load_scorer: Callable[[], Scorer]) -> Tally:
    kind = output_kind(job.out)
    if job.out.is_dir():
        raise ScoringError(f"{job.out} is a folder; name a file")
    for path in job.files:
        if not sources.is_stream(path):
            sources.stamp(path)  # A mistyped name fails here, before any folder is made.
    with workspace_for(job.out, job.overwrite) as workspace, ExitStack() as cleanup:
        found = sources.find_sources([_as_a_file(path, job, workspace, cleanup) for path in job.files], job.out)
        stamps = [sources.stamp(each.path) for each in found]
        hashes = [f"{sources.content_hash(each.path)}{each.partitions}" for each in found]
        scorer = load_scorer()
        read_options = replace(job.read_options, model_fields=scorer.text_fields)
        inputs = [open_input(each.path, read_options, each.partitions) for each in found]
        added = AddedColumns(scorer, job.wishes)
        output = kind(job.out, inputs, added)
        identity = job.identity(hashes, scorer.version, added.schema.names)
        progress = workspace.resume(identity, may_differ={"model"} if job.wishes.mixed_versions else set())
        if progress.tally.versions.keys() - {scorer.version} and not job.wishes.mixed_versions:
            raise ScoringError("the unfinished run has several versions' rows; add --mixed-versions to carry on")

        def score(chunk: Chunk) -> tuple[bytes, Tally]:
            columns, tally = added.for_chunk(chunk)
            return output.render(chunk, columns), tally

        gc.freeze()
        gc.set_threshold(100_000)  # Rows hold no cycles, and looking for them would cost a tenth of the time.
        spread = map_on_forks if scorer.may_fork and scorer.jobs > 1 else map_on_threads
        chunks = islice(chain.from_iterable(each.chunks() for each in inputs), progress.chunks, None)
        try:
            with closing(spread(score, chunks, scorer.jobs)) as rendered:
                _append(output.start(), _shown(rendered, progress, inputs), workspace, progress)
        except ScorerAwayError as error:
            raise ScoringError(
                f"{error}; {progress.tally.rows:,} rows are kept, and the same command resumes"
            ) from error
        if stamps != [sources.stamp(each.path) for each in found]:
            workspace.discard()
            raise ScoringError("the input changed while it was being read; run this again once it is complete")
        finished = output.finish(workspace.work)
        cleanup.close()
        workspace.publish(finished, progress)
        return progress.tally


def _append(start: bytes, rendered: Iterable[tuple[bytes, Tally]], workspace: Workspace, progress: Progress) -> None:
    if progress.chunks:
        logger.info("Resuming after row %s", f"{progress.tally.rows:,}")
    with workspace.work.open("ab") as file:

        def write(content: bytes) -> None:
            file.write(content)
            file.flush()
            progress.size += len(content)
            progress.checksum = zlib.crc32(content, progress.checksum)

        file.truncate(progress.size)
        if not progress.size:
            write(start)
        for content, tally in rendered:
            write(content)
            progress.chunks += 1
            progress.tally.add(tally)
            workspace.save(progress)


def _shown(
    rendered: Iterable[tuple[bytes, Tally]], progress: Progress, inputs: Sequence[Input]
) -> Iterator[tuple[bytes, Tally]]:
    with progress_bar(_rough_rows(inputs) if sys.stderr.isatty() else None, progress.tally.rows) as bar:
        for content, tally in rendered:
            yield content, tally
            bar.update(tally.rows)


def progress_bar(total: int | None, done: int) -> "tqdm[Never]":
    return tqdm(None, "Scoring", total, initial=done, unit=" rows", unit_scale=True, leave=False, disable=None)


def _rough_rows(inputs: Sequence[Input]) -> int | None:
    total = 0
    for each in inputs:
        if isinstance(each, ParquetInput):
            total += each.rows
        elif each.path.is_file() and each.path.name.lower().removesuffix(".gz").endswith(_LINE_BY_LINE):
            total += sources.count_lines(each.path)
        else:
            return None
    return total


def _as_a_file(path: Path, job: Job, workspace: Workspace, cleanup: ExitStack) -> Path:
    if not sources.is_stream(path):
        return path
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix=SPOOL_PREFIX, dir=workspace.folder)))
    stream = sys.stdin.buffer if path == sources.STANDARD_INPUT else cleanup.enter_context(path.open("rb"))
    return sources.spool(stream, folder / "standard input", job.stream_suffix or "".join(path.suffixes))
