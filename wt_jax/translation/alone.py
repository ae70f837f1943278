"""The translator alone, for any simulator: from two sets of arrays to a function."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import serialization, struct

from wt_jax.compiling import program
from wt_jax.config.checking import Section, validate
from wt_jax.config.load import nest_all
from wt_jax.config.schema import FitConfig, TranslatorConfig
from wt_jax.config.upgrade import Table, migrated, refuse_removed
from wt_jax.files import staged
from wt_jax.learning.fitting import Fitter
from wt_jax.learning.scales import Scales
from wt_jax.translation.model import Translator
from wt_jax.translation.unpaired import as_dataset, checked_steps
from wt_jax.types import Array, Params, Step, TrainingError, UserError

FORMAT = 2
# The residual part learns from a matched step, which has hidden variables of its own.
DEFAULTS = {"translator.steadiness": 0.0}


class Settings(Section):
    fit: FitConfig = FitConfig()
    translator: TranslatorConfig = TranslatorConfig()


@struct.dataclass(eq=False)  # `jax.jit` hashes the function that it is given
class Translation:
    """A function and a pytree, so it may be jitted, mapped, or passed into a compiled program."""

    settings: Settings = struct.field(pytree_node=False)
    params: Params
    scales: Scales
    shares: Array = 1.0  # of each part of the correction, which format 1 learned

    def __call__(self, obs: Array, action: Array, next_obs: Array) -> Array:
        """The target's next observation, from the source's. Any leading axes are allowed."""
        obs = jnp.asarray(obs, jnp.float32)
        step = Step(obs, obs[..., :0] if action is None else jnp.asarray(action), next_obs)
        size = len(self.scales.channels)
        sizes = (size, len(self.scales.input_mean) - size, size)
        wanted = [(*obs.shape[:-1], own) for own in sizes]
        if (given := [np.shape(part) for part in step]) != wanted:
            raise UserError(f"obs, action and next_obs have the shapes {given}, not {wanted}.")
        translator = Translator(self.settings.translator, self.settings.fit)
        return translator.corrector(self.params, self.scales, self.shares).apply(None, step)[1]

    def save(self, path: str | os.PathLike[str]) -> None:
        """To one new file, which `load_translator` reads."""
        path = Path(path).expanduser()
        if path.exists():
            raise UserError(f"{path} exists. Choose a new name.")
        table = {
            "format": FORMAT,
            "settings": self.settings.model_dump(),
            "params": self.params,
            "shares": self.shares,
            "scales": dataclasses.asdict(self.scales) | {"measured": self.scales.channels},
        }
        with staged(path) as draft:
            draft.write_bytes(serialization.msgpack_serialize(jax.device_get(table)))


def fit_translator(
    source: Sequence[Array],
    target: Sequence[Array],
    overrides: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Translation:
    """Learns from two unpaired sets of `(obs, action, next_obs)`, of any two lengths.

    `overrides` has dotted keys of a config's `[fit]` and `[translator]`, as `{"fit.steps": 500}`.
    """
    table = nest_all(DEFAULTS | dict(overrides or {}))
    refuse_removed(table, "the overrides")
    settings = validate(Settings, table, "the overrides")
    fit = settings.fit
    data_key, init_key, fit_key = jax.random.split(jax.random.key(seed), 3)
    steps = (checked_steps("source", source), checked_steps("target", target))
    data = as_dataset(*steps, data_key, fit, settings.translator.replay)
    data = jax.device_put(data)
    fitter = Fitter(Translator(settings.translator, fit), fit)
    state = program(Fitter.init, optimize=False)(fitter, init_key, data)
    for key in jax.random.split(fit_key, fitter.iterations):
        state, metrics = program(Fitter.iterate)(fitter, state, data, key)
        if not np.isfinite(metrics["loss"]):
            raise TrainingError("A loss was not finite. Try a lower fit.learning_rate.")
    return Translation(settings, state.params, data.scales)


def load_translator(path: str | os.PathLike[str]) -> Translation:
    path = Path(path).expanduser()
    try:
        table = serialization.msgpack_restore(path.read_bytes())
        if (version := table["format"]) > FORMAT:
            raise UserError(f"{path} has format {version}; this version reads {FORMAT}. Upgrade.")
        measured = tuple(table["scales"].pop("measured").tolist())
        table = _from_format_1(table) if version == 1 else table
        settings = validate(Settings, table["settings"], str(path))
        scales = Scales(**table["scales"], measured=measured)
        return Translation(settings, table["params"], scales, table["shares"])
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (ValueError, TypeError, KeyError, AttributeError, IndexError) as error:
        raise UserError(f"{path} is damaged, or is not a saved translator.") from error


def _from_format_1(table: Table) -> Table:
    """Its gates hold an eighth of each channel's share, or a sixteenth of one for all channels."""
    gates = jax.tree.leaves(table["params"].pop("gate", {}).get("shares"))
    shares = [np.clip(gate * (16 if gate.size == 1 else 8), 0, 1) for gate in gates]
    return table | {
        "settings": migrated(table["settings"]),
        "shares": np.stack(np.broadcast_arrays(*shares)) if shares else 1.0,
    }
