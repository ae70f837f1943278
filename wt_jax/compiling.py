"""How the project's programs are compiled."""

from collections.abc import Callable
from typing import Any

import jax


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` for a whole program.

    On a CPU the time goes to MuJoCo and to matrix products, which the compiler does not generate. Its lighter
    optimisation level therefore costs little speed, and it shortens the wait before every stage.
    """
    lighter = {"xla_backend_optimization_level": 1} if jax.default_backend() == "cpu" else None
    return jax.jit(function, compiler_options=lighter, **options)
