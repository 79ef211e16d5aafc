"""The Ray backend: population actors, tasks, the embedded cluster and connections to other clusters."""
