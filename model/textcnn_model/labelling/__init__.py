"""Help with labels: which rows to label next, and which labels are wrong."""

import textcnn_model.training  # noqa: F401  It sets up torch's threads, which must happen before torch loads.
