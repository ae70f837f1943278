"""Starting JAX, on one host or on several that run the same command."""

import contextlib
import io
import tempfile
from collections.abc import Iterator

import jax

from wt_jax import devices
from wt_jax.cli.flags import Arguments
from wt_jax.types import UserError


@contextlib.contextmanager
def joined(arguments: Arguments) -> Iterator[None]:
    """The first host keeps the work folder and speaks. Each other one works in a scratch folder."""
    flags = arguments.flags
    try:
        if flags.coordinator:
            address = None if flags.coordinator == "auto" else flags.coordinator
            jax.distributed.initialize(address, flags.num_processes, flags.process_id)
    except (RuntimeError, ValueError) as error:
        raise UserError(
            f"Cannot join the other hosts: {error} "
            "Check --coordinator, --num_processes and --process_id."
        ) from error
    try:
        devices.platform()
        leads = devices.leads()
    except (RuntimeError, AssertionError) as error:  # it asserts if a platform has no device
        platform = jax.config.values["jax_platforms"] or "its default platform"
        raise UserError(
            f"JAX cannot start on '{platform}'. A GPU needs the `cuda` extra, and a TPU the `tpu` "
            "extra. JAX_PLATFORMS=cpu needs neither."
        ) from error
    with contextlib.ExitStack() as stack:
        if not leads:
            flags["workdir"].value = stack.enter_context(tempfile.TemporaryDirectory())
            stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        yield
