"""Where the first release had the `Learner` protocol. It is now in `wt_jax.learning.dataset`."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    return getattr(importlib.import_module("wt_jax.learning.dataset"), name)
