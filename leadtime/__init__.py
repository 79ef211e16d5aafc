"""Predict lead times from a table of past orders, with a support vector regressor tuned by swarm optimization."""

import lazy_loader

__version__ = "0.1.0"

# __init__.pyi lists the public names. Each is imported on first use, so that `import leadtime` and `--help` are fast.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
