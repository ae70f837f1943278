"""Variants of the translator, on the tuning seed and without calibration: `open_questions.py CONFIG VARIANT...`."""

import dataclasses
import sys

import jax
import jax.numpy as jnp

from wt_jax.config.load import load_config
from wt_jax.evaluation.prediction import Simulator
from wt_jax.evaluation.score import score
from wt_jax.runs import methods
from wt_jax.runs.study import Study
from wt_jax.sim.channels import observe
from wt_jax.translation.model import Translator
from wt_jax.translation.networks import Networks

HIDDEN_UNITS = 12


class SplitNetworks(Networks):
    """Only the code's last units are translated and classified."""

    def translate(self, into, x, z):
        return jnp.where(jnp.arange(z.shape[-1]) < HIDDEN_UNITS, z, super().translate(into, x, z))

    def classify(self, z):
        return super().classify(z[..., HIDDEN_UNITS:])


class Split(Translator):
    def _networks(self, scales):
        return SplitNetworks(self.config, self.fit.width, len(scales.channels))


study = Study.open(load_config(sys.argv[1], {"seed": 10, "translator.calibrate": False, "score.envs": 96}))
world, config, examiner = study.world, study.config, study.examiner
agent, weights, _ = study.policy
LEARNERS = {
    "single": lambda c: Translator(c.translator, c.fit),
    "stretch": lambda c: Translator(c.translator, c.fit, c.hidden),
    "split": lambda c: Split(c.translator, c.fit, c.hidden),
}


def reward(env):
    return float(world.jit(lambda: score(env, agent.act(weights), world.key("score"), config.score))()["reward"])


def as_impulses(corrected):
    """Steps again with the correction of the velocities as an impulse at the start, for the contacts to resolve."""

    def dynamics(state, command, wrench):
        plain = world.dynamics(world.source)
        kick = corrected(state, command, wrench)[0].qvel - plain(state, command, wrench)[0].qvel
        return plain(state._replace(qvel=state.qvel + kick), command, wrench)

    return dynamics


source, target = (reward(world.env(agent.spec, domain)) for domain in (world.source, study.target))
for name in sys.argv[2:]:
    program, given = methods.prepare(study, Simulator(world.source), LEARNERS[name], fine_tune=False)
    loop = program.shared()
    state, snapshots = loop.init(given), []
    while state.iteration < loop.iterations:
        state = loop.run_chunk(state, given)
        snapshots.append(jax.tree.map(jnp.copy, state.model.params))
    variants = {"last": snapshots[-1]}
    if name == "stretch":
        variants["averaged"] = jax.tree.map(lambda *x: sum(x) / len(x), *snapshots[-3:])
        variants |= {"at 80%": snapshots[-2], "at 60%": snapshots[-3]}
    for label, params in variants.items():
        simulator = Simulator(world.source, LEARNERS[name](config).corrector(params, study.scales))
        found = {"one step": examiner.mse(examiner.one_step_error(simulator, study.cases))}
        found["held-out 10 steps"] = float(examiner.horizons(simulator, study.logged, 10).mse.mean())
        env = world.env(agent.spec, *simulator)
        if label in ("last", "averaged"):
            found["fidelity"] = (source - reward(env)) / (source - target)
        if (name, label) == ("stretch", "last") and world.robot.layout.floating:
            env, cases = dataclasses.replace(env, dynamics=as_impulses(env.dynamics)), study.cases
            after = world.jit(env.dynamics)(cases.state, cases.data.command, cases.wrench)[0]
            error = (observe(world.robot, after) - cases.data.next_obs)[:, examiner.channels]
            found["as impulses: one step, fidelity"] = examiner.mse(error), (source - reward(env)) / (source - target)
        print(config.name, name, label, found, flush=True)
