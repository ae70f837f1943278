"""The optional dependencies."""

import importlib
from types import ModuleType

from wt_jax.errors import UserError


def require(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"{purpose} needs the `{extra}` extra. "
            f"Install it from the project's folder: pip install '.[{extra}]'"
        ) from error
