"""Read users' files. Every format becomes a `Table`, which `score` copies and `read_labelled` makes into examples."""
