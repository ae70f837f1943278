"""World Translation in JAX. The names here are the public API: see docs/api.md."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wt_jax.api import Problem, Simulator, UserError, load_config

__all__ = ["Problem", "Simulator", "UserError", "load_config"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line answers at once."""
    if name not in __all__:
        raise AttributeError(f"module 'wt_jax' has no attribute '{name}'")
    return getattr(importlib.import_module("wt_jax.api"), name)
