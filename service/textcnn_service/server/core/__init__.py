"""Models, batching, keys and limits. Nothing here knows which protocol a request came by."""
