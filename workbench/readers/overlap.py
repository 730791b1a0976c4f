"""Importing pandas takes as long as parsing a large file, which polars does outside the GIL."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def while_importing_pandas() -> Iterator[None]:
    """Import pandas on a thread while the block runs. The block must not use pandas."""
    importing = threading.Thread(target=import_module, args=["pandas"])
    importing.start()
    try:
        yield
    finally:
        importing.join()
