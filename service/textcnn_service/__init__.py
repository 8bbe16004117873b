"""The `textcnn` command and its HTTP server."""
