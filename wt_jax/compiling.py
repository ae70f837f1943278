"""How the project's programs are compiled."""

from collections.abc import Callable
from typing import Any

import jax

Jit = Callable[..., Any]


def jit(function: Callable[..., Any], busy: bool = False, **options: Any) -> Any:
    """`jax.jit` for a whole program. `busy` says that the program's own arithmetic takes longer than compiling it.

    On a CPU most of the time goes to MuJoCo's C engine and to matrix products, which the compiler does not generate.
    So its lighter levels of optimisation cost little speed there, and they shorten the wait before every stage.
    MJX is always busy: at the lightest level its long chains of arithmetic take minutes a step.
    """
    level = {"xla_backend_optimization_level": int(busy)} if jax.default_backend() == "cpu" else None
    return jax.jit(function, compiler_options=level, **options)
