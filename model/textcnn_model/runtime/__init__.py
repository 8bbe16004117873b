"""From texts to probabilities: the tokenizer, length buckets, the onnxruntime session, and their memory."""
