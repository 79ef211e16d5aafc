"""The HTTP front end: a JSON API, and a page that calls it. Needs the `serve` extra."""
