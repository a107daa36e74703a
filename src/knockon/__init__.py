"""Causal effects when people affect one another."""

import lazy_loader

from knockon.caching import ensure_cache

ensure_cache()

# Names load on first use, which keeps `import knockon` instant. __init__.pyi lists them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
