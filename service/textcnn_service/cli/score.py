"""`textcnn score`"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

import click

from textcnn_model.bundle.config import Device
from textcnn_model.bundle.files import Bundle
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.options import Options
from textcnn_model.runtime.cgroup_limits import cpu_limit
from textcnn_service.cli import options
from textcnn_service.cli.summaries import one_cell
from textcnn_service.extras import require_extra

if TYPE_CHECKING:
    from textcnn_service.scoring.columns import Stats
    from textcnn_service.scoring.job import ScoringJob

_LABELS_SHOWN = 20
MAX_PROCESSES = 8  # About as many as one reader can feed.
_FOR_A_SERVER = ("retry_for", "mixed_versions")


@click.command()
@click.argument("files", nargs=-1, required=True, type=options.DATA_OR_DASH)
@click.option("--model", type=options.MODEL, help="The model folder to score with.")
@click.option("--url", help="A server to score on, in place of --model. Its API key is read from TEXTCNN_API_KEY.")
@click.option(
    "--out",
    type=options.PATH_OR_STORE,
    required=True,
    help="The .csv, .tsv, .jsonl or .parquet file to write. Add .gz to compress a text file.",
)
@click.option("--overwrite", is_flag=True, help="Replace the file at --out when the new one is complete.")
@options.unlabelled_read_options
@click.option(
    "--input-format",
    type=click.Choice(["csv", "tsv", "jsonl", "json", "txt", "parquet", "arrow", "xlsx", "zip"]),
    help="The format of standard input, if it cannot be detected.",
)
@click.option("--probabilities", is_flag=True, help="Add a column with the probability of each label.")
@click.option("--top-k", type=options.POSITIVE, help="Add columns for this many of the most likely labels.")
@options.threshold
@click.option("--prefix", default="", help="Put this before the name of each new column.")
@click.option("--replace-columns", is_flag=True, help="Drop input columns that have the same names as the new columns.")
@click.option(
    "--escape-formulas/--no-escape-formulas",
    default=True,
    help="In CSV, put ' before a cell that a spreadsheet would run as a formula.",
)
@click.option("--jobs", type=options.POSITIVE, help="The number of processes, parallel requests or Ray actors.")
@click.option(
    "--retry-for", type=click.FloatRange(min=0), default=120, help="How many seconds to wait for a server that is down."
)
@click.option("--mixed-versions", is_flag=True, help="Continue if the server's model changes during the job.")
@click.option(
    "--engine",
    type=click.Choice(["local", "ray"]),
    default="local",
    help="Where to run. ray uses a Ray cluster, and writes a folder of Parquet files.",
)
@options.device
def score(
    files: tuple[Path, ...],
    model: Path | None,
    url: str | None,
    out: Path,
    overwrite: bool,
    read_options: ReadOptions,
    input_format: str | None,
    top_k: int | None,
    threshold: float | None,
    jobs: int | None,
    retry_for: float,
    mixed_versions: bool,
    engine: str,
    device: Device,
    **choices: Any,
) -> None:
    """Add a prediction to every row of a file.

    Give - in place of FILES to read standard input. If the job is stopped, run the same command to resume it.

    \b
    Example:
      textcnn score tickets.csv --model my-model --out scored.csv
    """
    started = perf_counter()
    if (model is None) == (url is None) or (url and engine == "ray"):
        raise click.UsageError("give one of --model and --url; --engine ray needs --model")
    if model and (misplaced := next(filter(options.was_given, _FOR_A_SERVER), None)):
        raise click.UsageError(f"{options.flag_of(misplaced)} needs --url")

    from textcnn_service.scoring.columns import OutputOptions
    from textcnn_service.scoring.job import ScoringJob

    output_options = OutputOptions(Options(top_k, threshold=threshold), **choices)
    stream_suffix = input_format and f".{input_format}"
    job = ScoringJob(files, out, overwrite, read_options, output_options, stream_suffix, mixed_versions)
    if model is None:
        stats = _on_a_server(job, str(url), retry_for, jobs)
    elif engine == "ray":
        stats = _on_ray(job, model, device, jobs)
    else:
        stats = _in_process(job, model, device, jobs)
    _summarize(stats, out, perf_counter() - started, f"{output_options.prefix}prediction_error")


def _in_process(job: "ScoringJob", model: Path, device: Device, jobs: int | None) -> "Stats":
    from textcnn_model.batch_classifier import BatchClassifier
    from textcnn_service.scoring.job import run_job
    from textcnn_service.scoring.scorers import in_process

    beside = ThreadPoolExecutor(1)  # The model loads while the input is looked over.
    loading = beside.submit(lambda: BatchClassifier(Bundle.open(model), device, threads=1))
    beside.shutdown(wait=False)
    return run_job(job, lambda: in_process(loading.result(), jobs or min(cpu_limit(), MAX_PROCESSES)))


def _on_a_server(job: "ScoringJob", url: str, retry_for: float, jobs: int | None) -> "Stats":
    from textcnn_service.client import Client
    from textcnn_service.scoring.job import run_job
    from textcnn_service.scoring.scorers import over_http

    with Client(url, retry_for=retry_for, concurrency=1) as client:
        return run_job(job, lambda: over_http(client, jobs or 4, job.mixed_versions))


def _on_ray(job: "ScoringJob", model: Path, device: Device, jobs: int | None) -> "Stats":
    require_extra("ray", "--engine ray", "ray")
    from textcnn_model.batch_classifier import BatchClassifier
    from textcnn_service.scoring.cluster import run_on_ray

    return run_on_ray(job, BatchClassifier(Bundle.open(model), device, threads=1), jobs)


def _summarize(stats: "Stats", out: Path, seconds: float, error_column: str) -> None:
    click.echo(f"Wrote {stats.rows:,} rows to {out} in {seconds:.0f} s")
    where = f" (see {error_column})" if stats.errors else ""
    click.echo(f"{stats.errors:,} errors{where}, {stats.abstained:,} abstained, {stats.truncated:,} truncated")
    if stats.escaped:
        click.echo(
            f"{stats.escaped:,} cells got a ' in front, so that a spreadsheet does not run them as formulas; "
            "--no-escape-formulas leaves them as they are"
        )
    if len(stats.versions) > 1:
        click.echo("Versions: " + ", ".join(f"{version} on {rows:,} rows" for version, rows in stats.versions.items()))
    labels = Counter(stats.labels).most_common()
    for label, rows in labels[:_LABELS_SHOWN]:
        click.echo(f"{rows:12,}  {one_cell(label)}")
    if rest := labels[_LABELS_SHOWN:]:
        click.echo(f"{sum(rows for _, rows in rest):12,}  with {len(rest):,} other labels")
