"""World Translation in JAX. The names here are the public API: see docs/api.md."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wt_jax.config.load import load_config
    from wt_jax.runs.problem import Problem
    from wt_jax.translation.alone import fit_translator, load_translator
    from wt_jax.types import Simulator, UserError

__all__ = ["Problem", "Simulator", "UserError", "fit_translator", "load_config", "load_translator"]
_HOMES = {
    "Problem": "runs.problem",
    "Simulator": "types",
    "UserError": "types",
    "fit_translator": "translation.alone",
    "load_config": "config.load",
    "load_translator": "translation.alone",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line answers at once."""
    if name not in _HOMES:
        raise AttributeError(f"module 'wt_jax' has no attribute '{name}'")
    return getattr(importlib.import_module(f"wt_jax.{_HOMES[name]}"), name)
