"""Table input and output: readers, header detection, cell parsing, stored column formats, writers."""
