"""Feeding a critic that was trained elsewhere from the inputs of ours."""

import numpy as np

from wt_jax.policy.formats.description import ADVICE, TERM_NAMES
from wt_jax.policy.formats.imported import ImportedPolicy
from wt_jax.policy.formats.sidecar import Sidecar
from wt_jax.policy.perceptron import Perceptron
from wt_jax.types import Array, PolicySpec, UserError, f32


def rewire_critic(policy: ImportedPolicy, critic: Perceptron, settings: Sidecar) -> ImportedPolicy:
    """`policy` with `critic`, if that reads only the actor's terms and the base's velocity."""
    spec = policy.actor.spec
    size = len(critic.mean)
    if settings.critic_observations is not None:
        columns = np.concatenate(
            [[], *(_columns(spec, key) for key in settings.critic_observations)]
        )
    else:
        columns = np.arange(spec.input_size)
    if len(columns) != size or len(set(columns)) != size or len(critic.layers[-1][1]) != 1:
        return policy.warned(
            f"The checkpoint's critic reads {size} inputs and {len(columns)} are known, so a new "
            "critic is trained. If it reads only the actor's terms and base_lin_vel, list them "
            "as critic_observations.",
        )
    columns = columns.astype(int)
    scale = np.where(columns >= spec.input_size, settings.critic_lin_vel_scale, 1.0)
    wide = spread(
        critic._replace(mean=critic.mean / scale, std=critic.std / scale),
        columns,
        spec.input_size + 3,
    )
    return policy._replace(critic=wide)


def spread(network: Perceptron, columns: Array, width: int) -> Perceptron:
    """The same function of an input of `width`, which holds the old one at `columns`."""
    kernel, bias = network.layers[0]
    mean = np.zeros(width, np.float32)
    std = np.ones(width, np.float32)
    wide = np.zeros((width, len(bias)), np.float32)
    mean[columns] = network.mean
    std[columns] = network.std
    wide[columns] = kernel
    return network._replace(mean=mean, std=std, layers=((wide, f32(bias)), *network.layers[1:]))


def _columns(spec: PolicySpec, key: str) -> Array:
    """Where a term lies in the actor's input, which the base's linear velocity follows."""
    start = 0
    for term in spec.terms:
        size = len(term.scale) * term.history
        if term.name == TERM_NAMES.get(key) and not spec.history_by_frame:
            return np.arange(start, start + size)
        start += size
    if key == "base_lin_vel" and not spec.history_by_frame:
        return np.arange(start, start + 3)
    raise UserError(
        f"critic_observations: '{key}' cannot be given to the critic. Leave the key out, and a "
        f"new critic is trained. {ADVICE}"
    )
