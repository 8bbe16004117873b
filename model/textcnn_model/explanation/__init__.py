"""Say which phrases decided a label."""
