"""Each protocol's requests as texts, and predictions as its replies."""
