"""Linear algebra on one thread: for many small matrices, threads on a busy machine cost seconds."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import numpy  # noqa: F401  (the controller finds only libraries that are loaded)
from threadpoolctl import ThreadpoolController


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit the libraries of linear algebra that are loaded by now."""
    with _controller(has_scipy="scipy.linalg" in sys.modules).limit(limits=1, user_api="blas"):
        yield


@lru_cache(maxsize=1)
def _controller(has_scipy: bool) -> ThreadpoolController:
    """Find the libraries, and do so again once SciPy has brought its own."""
    return ThreadpoolController()
