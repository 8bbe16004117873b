"""`textcnn.evaluate`"""

import os
from typing import Any

from textcnn_model.bundle.config import Device
from textcnn_model.classifier import Classifier, bundle_of
from textcnn_model.data.given import source_of
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.declared import checked_options
from textcnn_model.errors import DataError, InvalidInputError
from textcnn_model.evaluation.caveats import Caveats
from textcnn_model.evaluation.evaluation import Evaluation, evaluate_bundle
from textcnn_model.options import Options
from textcnn_model.paths import local_path
from textcnn_service.api.common import taking


@taking(ReadOptions)
def evaluate(
    model: Classifier | str | os.PathLike[str],
    texts: Any,
    labels: Any = None,
    *,
    against: Classifier | str | os.PathLike[str] | None = None,
    threshold: float | None = None,
    report: str | os.PathLike[str] | None = None,
    device: Device = "auto",
    **options: Any,
) -> Evaluation:
    """Measure a model on labelled texts that it was not trained on.

    With `against`, an older model, the result says whether the new one `passed`. `report` is an HTML page to write.
    """
    [reading], page = checked_options(options, ReadOptions), None if report is None else local_path(report)
    if page and page.suffix.lower() not in (".html", ".htm"):  # A slip must not put a report in the place of data.
        raise InvalidInputError(f"the report, {page}, should end in .html")
    new, old = bundle_of(model), None if against is None else bundle_of(against)
    caveats = Caveats()
    with caveats.including_data_warnings():
        source, read_options = source_of(texts, labels, ReadOptions(**reading), new.config.text_fields)
        evaluation, outcomes = evaluate_bundle(
            new, old, source, read_options, Options(threshold=threshold).threshold, device, caveats
        )
    if page:
        from textcnn_model.evaluation.report.page import render_report

        html = render_report(evaluation, outcomes, caveats.sentences, source.titles)
        try:
            page.write_text(html, "utf-8", errors="replace")  # A file's name need not be valid Unicode.
        except OSError as error:
            raise DataError(f"cannot write {page}: {error.strerror}") from error
    return evaluation
