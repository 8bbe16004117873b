"""The models being served, by name."""

from collections.abc import Sequence

from textcnn_model.classifier import Classifier
from textcnn_model.errors import listing
from textcnn_service.schemas import Limits, ModelDescription
from textcnn_service.server.core.batcher import Batcher
from textcnn_service.server.errors import UnknownModelError
from textcnn_service.server.settings import ServerSettings
from textcnn_service.server.telemetry.recording import Metrics


class Models:
    def __init__(self, classifiers: Sequence[Classifier], metrics: Metrics, settings: ServerSettings) -> None:
        self._batchers = {
            classifier.name: Batcher(classifier, own_metrics, settings.queue_texts, settings.timeout)
            for classifier, own_metrics in zip(classifiers, metrics.models, strict=True)
        }
        self.names = list(self._batchers)

    def batcher(self, name: str) -> Batcher:
        if name not in self._batchers:
            raise UnknownModelError(f"no model is named {listing([name])}; choose from {listing(self.names)}")
        return self._batchers[name]

    def classifier(self, name: str, version: str = "") -> Classifier:
        classifier = self.batcher(name).classifier
        check_version(version, classifier.version)
        return classifier

    def classifiers(self) -> list[Classifier]:
        return [batcher.classifier for batcher in self._batchers.values()]

    def release_spare_memory(self) -> None:
        for classifier in self.classifiers():
            classifier.release_spare_memory()

    def describe(self, name: str) -> ModelDescription:
        classifier = self.classifier(name)
        config = classifier.config
        return ModelDescription(
            name=name,
            version=classifier.version,
            labels=classifier.labels,
            label_thresholds=config.label_thresholds,
            threshold=config.threshold,
            text_fields=config.text_fields,
            architecture=config.architecture,
            graph=config.graph,
            provider=classifier.provider,
            explainable=classifier.why_not_explainable() is None,
            limits=Limits(config.text_rules.max_tokens, config.text_rules.max_characters),
            training=config.training,
            imported=config.imported,
            quantization=config.quantization,
        )


def check_version(wanted: str, served: str) -> None:
    if wanted and wanted != served:
        raise UnknownModelError(f"version {listing([wanted])} is not being served; leave it out, or ask for {served}")
