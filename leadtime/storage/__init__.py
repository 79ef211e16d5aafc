"""Directories on disk or S3, the artifacts stored in them, and format migration."""
