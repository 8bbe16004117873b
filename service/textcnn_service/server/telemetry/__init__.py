"""Metrics, drift, logs and traces. No label or field comes from a request's texts, path or keys."""
