"""Rendering of results as plain text, HTML, SVG and CSV. Nothing here trains a model."""
