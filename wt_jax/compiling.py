"""How the project's programs are compiled."""

import contextlib
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

CACHE_BYTES = 4 * 10**9


def jit(function: Callable[..., Any], optimize: bool = True, **options: Any) -> Any:
    """`jax.jit` for a whole program. Do not `optimize` one that compiles longer than it runs.

    Networks run at full precision once exported, so they are trained and measured at it too.
    """
    precise = jax.default_matmul_precision("highest")(function)
    return jax.jit(precise, compiler_options=_cpu_options(optimize), **options)


@functools.cache
def program(
    function: Callable[..., Any], optimize: bool = True, static: tuple[int, ...] = ()
) -> Callable[..., Any]:
    """`function` as a program of its own when the host calls it, and inline inside another one.

    Give it a function that closes over nothing. Weights and data are then its arguments, and
    it is compiled once for all of them.
    """
    compiled = jit(function, optimize, static_argnums=static)

    def call(*arguments: Any) -> Any:
        return function(*arguments) if is_traced(arguments) else compiled(*arguments)

    return call


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def _cpu_options(optimize: bool) -> dict[str, Any] | None:
    """An option that the user has set in XLA_FLAGS is left alone."""
    if jax.default_backend() != "cpu":
        return None
    options: dict[str, Any] = {
        # Higher levels take longer to compile, and run no faster.
        "xla_backend_optimization_level": int(optimize),
    }
    if optimize:
        # The first would remove the barriers with which the tree engine keeps its shared values.
        # The second would split small loops over cores that have their own shares of the batch.
        options["xla_disable_hlo_passes"] = "cse_barrier_expander,cpu-parallel-task-assigner"
        options["xla_cpu_prefer_vector_width"] = 512
    if optimize and jax.__version_info__ < (0, 11):
        options["xla_cpu_use_fusion_emitters"] = False  # they double the time to compile
    flags = os.environ.get("XLA_FLAGS", "")
    return {name: value for name, value in options.items() if name not in flags}


def keep_compiled(folder: Path | None = None) -> None:
    """Turns JAX's persistent cache on, unless the user has placed it or nothing can be written."""
    settings = jax.config.values
    if (
        settings["jax_compilation_cache_dir"] is not None
        or not settings["jax_enable_compilation_cache"]
    ):
        return
    with contextlib.suppress(OSError, RuntimeError):
        folder = folder or Path(
            os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "wt_jax"
        )
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
            # An earlier compilation would have settled that there is no cache.
            compilation_cache.reset_cache()
