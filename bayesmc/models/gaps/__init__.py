"""Families that sum over missing states, and so score every known one."""
