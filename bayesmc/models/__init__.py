"""The model base, and one family per file."""
