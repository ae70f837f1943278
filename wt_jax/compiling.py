"""How the project's programs are compiled."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

Jit = Callable[..., Any]
CACHE_BYTES = 4 * 10**9


def jit(function: Callable[..., Any], busy: bool = False, **options: Any) -> Any:
    """`jax.jit` for a whole program. `busy` says that the program's own arithmetic takes longer than compiling it.

    On a CPU most of the time goes to MuJoCo's C engine and to matrix products, which the compiler does not generate.
    So its lighter levels of optimisation cost little speed there, and they shorten the wait before every stage.
    MJX is always busy: at the lightest level its long chains of arithmetic take minutes a step.
    """
    level = (
        {"xla_backend_optimization_level": int(busy)} if jax.default_backend() == "cpu" else None
    )
    return jax.jit(function, compiler_options=level, **options)


def keep_compiled() -> None:
    """Turns JAX's persistent cache on, unless the user has placed it already or there is nowhere to write."""
    settings = jax.config.values
    if (
        settings["jax_compilation_cache_dir"] is not None
        or not settings["jax_enable_compilation_cache"]
    ):
        return
    with contextlib.suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wt_jax"
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
            compilation_cache.reset_cache()  # or an earlier compilation would have settled that there is none
