"""A scoring job on a Ray cluster: Parquet files in, and a folder of them, partitioned alike, out.

Ray Data spreads the pieces over actors and retries them. Each actor reads and writes its own pieces, so rows never
cross the object store, their types stay as they are, and a piece that is already written is not scored again.
"""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet

from textcnn_model.batch_classifier import BatchClassifier
from textcnn_model.data.columnar import ParquetTable
from textcnn_model.data.formats import Part, files_in
from textcnn_model.data.lines import naming_the_file
from textcnn_model.errors import TextCNNError
from textcnn_service.scoring import sources
from textcnn_service.scoring.columns import AddedColumns, Stats
from textcnn_service.scoring.errors import ScoringError
from textcnn_service.scoring.inputs import Input
from textcnn_service.scoring.job import ScoringJob, progress_bar
from textcnn_service.scoring.outputs import Parquet
from textcnn_service.scoring.scorers import in_process
from textcnn_service.scoring.store_workspace import workspace_for
from textcnn_service.scoring.workspace import FINISHED_MARKER, write_whole

_ROWS_PER_PIECE = 100_000
_ORIGIN = pa.schema([("source_file", pa.string()), ("source_row", pa.int64())])
_STATS_KEY = b"textcnn_stats"


class _Piece(NamedTuple):
    source: Path
    source_name: str
    rows: range
    out: Path


def run_on_ray(job: ScoringJob, classifier: BatchClassifier, actors: int | None) -> Stats:
    parts = sources.parts_to_score(job.files, job.out)
    _check(job, parts)
    with workspace_for(job.out, job.overwrite, is_folder=True) as workspace:
        stamps = sources.stamps(job.files, parts)
        writer = _PieceWriter(job, classifier)
        pieces = list(_pieces(parts, writer, workspace.work))
        # Hashing would pull the whole data set through this machine. ctime catches an edit that keeps the mtime.
        marks = (f"{each.path}{sources.stamp(each.path)}{each.path.stat().st_ctime_ns}" for each in parts)
        progress = workspace.resume(job.fingerprint(marks, classifier.version, writer.added.schema.names), set())
        workspace.work.mkdir(exist_ok=True)
        written = set(files_in(workspace.work))
        if missing := [piece for piece in pieces if piece.out not in written]:
            _distribute(job, classifier, missing, sum(len(piece.rows) for piece in pieces), actors)
        if stamps != sources.stamps(job.files, parts):
            raise ScoringError("the input changed while it was being read; run this again once it is complete")
        stats = Stats()
        for piece in pieces:
            with piece.out.open("rb") as file:
                stats.add(msgspec.json.decode(pyarrow.parquet.read_metadata(file).metadata[_STATS_KEY], type=Stats))
        for abandoned in list(workspace.work.rglob(".*.incoming")):
            abandoned.unlink()
        write_whole(workspace.work / FINISHED_MARKER, b"")
        workspace.publish(workspace.work, progress)
        return stats


class _PieceWriter:
    def __init__(self, job: ScoringJob, classifier: BatchClassifier) -> None:
        self._job, self._read_options = job, replace(job.read_options, model_fields=classifier.config.text_fields)
        self.added = AddedColumns(in_process(classifier, concurrency=1), job.output_options, more=_ORIGIN)

    def open(self, path: Path) -> tuple[Input, ParquetTable, Parquet]:
        source = Input(Part(path, Path(path.name)), self._read_options)  # The output keeps partitions as folders.
        assert isinstance(source.table, ParquetTable)
        return source, source.table, Parquet(self._job.out, [source], self.added)

    def write(self, piece: _Piece) -> None:
        source, table, output = self.open(piece.source)
        stats, tables = Stats(), [output.schema.empty_table()]
        with naming_the_file(piece.source):
            for chunk in table.chunks(rows=piece.rows):
                first = piece.rows.start + stats.rows
                origin: list[Sequence[Any]] = [[piece.source_name] * len(chunk), range(first, first + len(chunk))]
                added, chunk_stats = self.added.predict(*source.texts(chunk), more=origin)
                stats.add(chunk_stats)
                tables.append(output.table(chunk, added))
        with pyarrow.parquet.ParquetWriter(content := pa.BufferOutputStream(), output.schema) as writer:
            writer.write_table(pa.concat_tables(tables))
            writer.add_key_value_metadata({_STATS_KEY: msgspec.json.encode(stats)})
        write_whole(piece.out, content.getvalue())


class _Actor:
    def __init__(self, job: ScoringJob, classifier: Any, pieces: Any) -> None:
        import ray

        self._writer = _PieceWriter(job, ray.get(classifier))
        self._pieces: list[_Piece] = ray.get(pieces)

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        failures = []
        for index in batch["id"]:
            try:
                self._writer.write(self._pieces[index])
                failures.append("")
            except (TextCNNError, OSError) as error:  # Raised here, it would be buried in Ray's tracebacks.
                failures.append(str(error))
        return {"id": batch["id"], "failure": np.array(failures)}


def _distribute(
    job: ScoringJob, classifier: BatchClassifier, pieces: list[_Piece], total_rows: int, actors: int | None
) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray.data

    ray.init(include_dashboard=False, logging_level=logging.WARNING, log_to_driver=False)
    try:
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        ray.data.DataContext.get_current().enable_progress_bars = False
        resources = ray.cluster_resources()
        on_gpus = classifier.on_gpu and "GPU" in resources  # An actor sees a GPU only if it asks for one.
        actors = min(actors or max(int(resources.get("GPU" if on_gpus else "CPU", 1)), 1), len(pieces))
        # A list in memory needs no read tasks, so the actors can have every core.
        numbers = ray.data.from_items([{"id": index} for index in range(len(pieces))], override_num_blocks=len(pieces))
        finished = numbers.map_batches(
            _Actor,
            fn_constructor_args=(job, ray.put(classifier), ray.put(pieces)),
            batch_size=1,
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=actors, max_tasks_in_flight_per_actor=1),
            num_cpus=1,
            num_gpus=int(on_gpus),
        )
        with progress_bar(total_rows, total_rows - sum(len(piece.rows) for piece in pieces)) as bar:
            for row in finished.iter_rows():
                if row["failure"]:
                    raise ScoringError(f"{row['failure']}; finished pieces are kept, and the same command resumes")
                bar.update(len(pieces[row["id"]].rows))
    finally:
        ray.shutdown()


def _pieces(parts: Sequence[Part], writer: _PieceWriter, folder: Path) -> Iterator[_Piece]:
    for number, source in enumerate(parts):
        rows = writer.open(source.path)[1].row_count or 0
        for start in range(0, rows or 1, _ROWS_PER_PIECE):
            out = folder / source.name.parent / f"part-{number:05}-{start:012}.parquet"
            yield _Piece(
                source.path.absolute(), str(source.path), range(start, min(start + _ROWS_PER_PIECE, rows)), out
            )


def _check(job: ScoringJob, parts: Sequence[Part]) -> None:
    out = job.out.resolve()
    for source in parts:
        if source.path.suffix.lower() != ".parquet":
            raise ScoringError(f"--engine ray reads Parquet files, or folders of them, and {source.path} is neither")
        if source.path.resolve().is_relative_to(out):
            raise ScoringError(f"{job.out} overlaps the input; name a folder elsewhere")
    if out.exists():
        files = [each for each in out.rglob("*") if not each.is_dir()]
        if not out.is_dir() or any(
            each.name != FINISHED_MARKER and not each.match("part-*-????????????.parquet") for each in files
        ):
            raise ScoringError(f"{job.out} exists and is not a job's output, so not even --overwrite replaces it")
