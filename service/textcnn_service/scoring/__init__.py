"""Add predictions to every row of some files: read a chunk, score it, render it, append it."""
