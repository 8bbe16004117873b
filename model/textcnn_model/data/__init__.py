"""Read users' files: any format to a `Table`, then a table to labelled `Examples`."""
