"""Sequences, their counts, and the readers that make them."""
