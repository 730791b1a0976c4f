"""Where did the time go, what changed between runs, is it real, and why?"""

import lazy_loader

# Each name is imported on first use, so that the command starts without pandas. The list is in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
