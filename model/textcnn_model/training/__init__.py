"""Fit a network to labelled texts."""

import os

# Read when torch loads. Threads that spin between our many small operations make training on a busy
# machine ten times slower.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
