"""One self-contained page: a summary that anyone can read, and then the details."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import jinja2

from textcnn_model.data.table import describe
from textcnn_model.evaluation import wording
from textcnn_model.evaluation.evaluation import Evaluation
from textcnn_model.evaluation.outcomes import Outcomes
from textcnn_model.evaluation.report.mistakes import confusions, mistakes
from textcnn_model.evaluation.report.tradeoff import MIN_ROWS_SHOWN, best_cutoffs, measurable_cutoffs
from textcnn_model.evaluation.scores import confidence_bins, headline_interval, wilson_interval

_CURVE_POINTS = 200


def render_report(evaluation: Evaluation, outcomes: Outcomes, caveats: Sequence[str], paths: Sequence[str]) -> str:
    """`paths` are those of the data. The page gets shared, so it gives only their last parts."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": "{:.1%}".format,
        "score": "{:.3f}".format,
        "thousands": "{:,}".format,
        "counted": wording.counted,
        "without_folders": partial(_without_folders, paths=paths),
    }
    environment.globals |= {"wording": wording, "describe": describe, "wilson_interval": wilson_interval}
    counts, cutoffs = confusions(outcomes), measurable_cutoffs(outcomes)
    return environment.get_template("page.html").render(
        result=evaluation,
        config=outcomes.config,
        paths=paths,
        caveats=caveats,
        interval=headline_interval(outcomes),
        weakest_first=sorted(evaluation.classes, key=lambda each: (not each.rows, each.f1, -each.rows)),
        confusions=counts,
        confused_pairs=[(*pair, count) for pair, count in counts.most_common() if pair[0] != pair[1]],
        mistakes=mistakes(outcomes),
        bins=confidence_bins(outcomes),
        curve=cutoffs[:: len(cutoffs) // _CURVE_POINTS + 1],
        best_cutoffs=best_cutoffs(cutoffs),
        min_rows_shown=MIN_ROWS_SHOWN,
    )


def _without_folders(words: str, paths: Sequence[str]) -> str:
    for path in sorted(paths, key=len, reverse=True):  # One path may be the end of another.
        if len(Path(path).parts) > 1:
            words = words.replace(path, Path(os.path.normpath(path)).name)
    return words
