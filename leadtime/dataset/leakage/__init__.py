"""Tests for target leakage. They read the training cases and the open cases, never the hold-out."""
