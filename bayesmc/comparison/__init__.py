"""Comparing models on identical observations."""
