"""HTTP serving: routes, then a batcher for each model, then its `BatchClassifier`."""
