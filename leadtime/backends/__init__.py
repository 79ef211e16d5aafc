"""Execution backends: the protocol, threads and Ray."""
