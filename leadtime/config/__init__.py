"""Validated settings, recipes and config files."""
