"""Objects in S3 and Google Cloud Storage, and models on Hugging Face."""
