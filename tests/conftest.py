import os
import tempfile
from pathlib import Path

import jax
import pytest

from wt_jax.compiling import keep_compiled

# The tests are small, so nearly all of their time would go to optimising programs.
QUICKEST = " --xla_cpu_use_fusion_emitters=false --xla_cpu_opt_preset=FAST_COMPILE"
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=0" + QUICKEST * (jax.__version_info__ < (0, 11))
)
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "1")  # each worker has a core

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_configure(config):
    """One new compile cache for all workers and their subprocesses, and none of the user's."""
    if not hasattr(config, "workerinput"):
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ["XDG_CACHE_HOME"] = cache.name
    keep_compiled()


@pytest.fixture(autouse=True, scope="module")
def room_for_programs():
    """Linux allows a process 65,530 memory maps, and each compiled program takes some."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_text().count("\n") > 40_000:
        jax.clear_caches()


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the makers' sheets, the real logs and Unitree's policy in ../shared")
    return SHARED


@pytest.fixture
def quick_mjx(request, monkeypatch):
    """Under `QUICKEST`, MJX runs well enough unoptimised. Slow tests compile it as a run does."""
    if QUICKEST in os.environ["XLA_FLAGS"] and not request.node.get_closest_marker("slow"):
        jit = jax.jit
        monkeypatch.setattr(
            jax, "jit", lambda *args, compiler_options=None, **options: jit(*args, **options)
        )
