"""One worker's models, and the `infer` that every protocol calls."""

import asyncio
from collections.abc import Iterable

from textcnn_model.batch_classifier import BatchClassifier
from textcnn_model.bundle.files import Bundle
from textcnn_model.errors import listing
from textcnn_model.fields import joined_texts
from textcnn_model.results import Results
from textcnn_model.runtime.cgroup_limits import cpu_limit
from textcnn_service.schemas import MAX_REPLY_BYTES
from textcnn_service.server.context import RequestContext
from textcnn_service.server.core.batcher import Batcher
from textcnn_service.server.core.heap import return_free_memory
from textcnn_service.server.core.keys import Keys
from textcnn_service.server.core.memory_limiter import MemoryLimiter
from textcnn_service.server.core.reloading import on_loader_thread
from textcnn_service.server.core.request import InferenceRequest, Part, check_count
from textcnn_service.server.core.tasks import logging_failure
from textcnn_service.server.errors import TooLargeError, UnknownModelError
from textcnn_service.server.settings import ServerSettings
from textcnn_service.server.telemetry.collector import Collector
from textcnn_service.server.telemetry.recording import Metrics
from textcnn_service.server.telemetry.reporting import Reporting
from textcnn_service.server.telemetry.shared_metrics import SharedMetrics
from textcnn_service.server.telemetry.tracing import tracing_from_environment


class InferenceService:
    def __init__(
        self,
        settings: ServerSettings,
        bundles: Iterable[Bundle],
        shared_metrics: SharedMetrics,
        row: int = 0,
        supervisor: int | None = None,
    ) -> None:
        """`row` is this worker's row of the shared metrics, and `supervisor` is a process id."""
        self.settings, self.shared_metrics = settings, shared_metrics
        self.metrics = Metrics(shared_metrics, row, settings.drift_window)
        self._batchers = {
            bundle.name: Batcher(self._load(bundle), metrics, settings.queue_texts, settings.timeout)
            for bundle, metrics in zip(bundles, self.metrics.models, strict=True)
        }
        self.names = list(self._batchers)
        self.keys = Keys(settings.api_keys) if settings.api_keys else None
        self.memory = MemoryLimiter()
        self.reporting = Reporting(self.metrics, tracing_from_environment(), settings.access_log)
        self.collector = Collector(shared_metrics, self.classifiers, supervisor)
        self.is_draining = False

    def classifier(self, name: str, version: str = "") -> BatchClassifier:
        if name not in self._batchers:
            raise UnknownModelError(f"no model is named {listing([name])}; choose from {listing(self.names)}")
        classifier = self._batchers[name].classifier
        if version and version != classifier.version:
            raise _not_served(version, classifier.version)
        return classifier

    def classifiers(self) -> list[BatchClassifier]:
        return [batcher.classifier for batcher in self._batchers.values()]

    async def infer(self, request: InferenceRequest, context: RequestContext) -> list[Part]:
        """Classify with the model that `context` names. Release the request's `memory` once its reply is sent."""
        batcher, reply_bytes = self._batchers[context.model], 0
        check_count(len(request.texts))
        texts = joined_texts(request.texts, batcher.classifier.config.text_fields)
        estimate = len(texts) * request.reply_bytes_per_text(batcher.reply_size)
        if request.options.explain:
            estimate += sum(map(batcher.reply_size.of_explanation, map(len, texts)))
        if estimate > MAX_REPLY_BYTES:
            raise _reply_too_large(request)
        self.memory.reserve(context, estimate + 2 * sum(map(len, texts)))  # A character takes one to four bytes.

        def encode(results: Results) -> Part:
            """Check the real size too, as the estimate cannot know a text's labels or the length of its phrases."""
            nonlocal reply_bytes
            part = request.encode(results)
            if (reply_bytes := reply_bytes + sum(map(len, part))) > MAX_REPLY_BYTES:
                raise _reply_too_large(request)
            return part

        parts = await batcher.submit(texts, request.options, encode, context)
        if context.wanted_version and context.wanted_version != context.version:  # It was replaced meanwhile.
            raise _not_served(context.wanted_version, context.version)
        self.memory.reserve(context, reply_bytes)
        return parts

    async def reload(self, bundle: Bundle) -> None:
        """Load it beside the model of the same name, which serves until the swap."""
        try:
            self._batchers[bundle.name].serve(await on_loader_thread(self._load, bundle))
        finally:
            await on_loader_thread(return_free_memory)

    async def housekeeping(self) -> None:
        """Never returns."""
        while True:
            await asyncio.sleep(1)
            with logging_failure("Updating the metrics"):
                self.metrics.tick()
            with logging_failure("Releasing spare memory"):
                for classifier in self.classifiers():
                    classifier.release_spare_memory()

    def _load(self, bundle: Bundle) -> BatchClassifier:
        """On the CPU a batch runs on one core. A GPU needs all of this worker's cores to tokenize for it."""
        return BatchClassifier(bundle, self.settings.device, max(cpu_limit() // (self.settings.workers or 1), 1))


def _not_served(wanted: str, served: str) -> UnknownModelError:
    return UnknownModelError(f"version {listing([wanted])} is not being served; leave it out, or ask for {served}")


def _reply_too_large(request: InferenceRequest) -> TooLargeError:
    return TooLargeError(
        f"the reply would be over the limit of {MAX_REPLY_BYTES // 2**20} MB; "
        f"send fewer texts at once, or {request.way_to_a_smaller_reply}"
    )
