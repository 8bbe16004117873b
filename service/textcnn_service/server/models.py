"""The models being served, by name."""

from collections.abc import Sequence

from textcnn_model.classifier import Classifier
from textcnn_model.errors import BundleError, listing
from textcnn_service.server.batcher import Batcher
from textcnn_service.server.errors import UnknownModelError
from textcnn_service.server.metrics import Metrics
from textcnn_service.server.schemas import Limits, ModelDescription


class Models:
    def __init__(self, classifiers: Sequence[Classifier], metrics: Metrics) -> None:
        self._batchers: dict[str, Batcher] = {}
        for classifier in classifiers:
            if classifier.name in self._batchers:
                raise BundleError(f"two models are named {classifier.name!r}; rename one of the folders")
            self._batchers[classifier.name] = Batcher(classifier, metrics.for_model(classifier))
        self.names = list(self._batchers)

    def batcher(self, name: str) -> Batcher:
        if name not in self._batchers:
            raise UnknownModelError(f"no model is named {listing([name])}; choose from {listing(self.names)}")
        return self._batchers[name]

    def describe(self, name: str) -> ModelDescription:
        classifier = self.batcher(name).classifier
        return ModelDescription(
            name=name,
            version=classifier.version,
            labels=classifier.labels,
            label_thresholds=classifier.config.label_thresholds,
            architecture=classifier.config.architecture,
            graph=classifier.config.graph,
            provider=classifier.provider,
            limits=Limits(max_tokens=classifier.config.text_rules.max_tokens),
            training=classifier.config.training,
            imported=classifier.config.imported,
        )
