"""Describe a network, and reason about it without torch."""
