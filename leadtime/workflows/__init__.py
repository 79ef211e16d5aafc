"""End-to-end operations behind every front end: run, sweep, inspect, predict and evaluate."""
