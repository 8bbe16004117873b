"""The HTML page that `evaluate --report` writes."""
