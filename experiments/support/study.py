"""Many correctors on one simulated target's data, each measured against its truth."""

from pathlib import Path

from wt_jax.calibration.fit import Calibration
from wt_jax.compiling import keep_compiled
from wt_jax.config.schema import Config
from wt_jax.evaluation.evaluator import HORIZON, Evaluator
from wt_jax.evaluation.latent import describe_codes
from wt_jax.learning.dataset import as_steps
from wt_jax.learning.scales import Scales
from wt_jax.rows import map_rows
from wt_jax.runs.stages.calibrate import Calibrated, calibrate
from wt_jax.runs.stages.estimate import estimate
from wt_jax.runs.stages.fit import fit
from wt_jax.runs.stages.load import load, read_files
from wt_jax.runs.store import Store
from wt_jax.training.trainer import Fitted, Method
from wt_jax.translation.model import Translator
from wt_jax.types import Array, Model, Params, Results, Step


class Study:
    def __init__(self, config: Config, workdir: Path, calibrates: bool) -> None:
        keep_compiled()
        self._store = Store(workdir)
        world, recordings, policies, truth, _, read = load(
            self._store, read_files(config, config.policy)
        )
        estimated = estimate(self._store, world, recordings, policies, read)
        as_it_is = Calibration(config.source, [])
        self.known = (
            calibrate(self._store, estimated)
            if calibrates
            else Calibrated(world, estimated.data, policies, as_it_is, [], estimated.digest)
        )
        self.evaluator = Evaluator(self.known.world, self.known.data, truth, policies[0])

    def fit(self, name: str, method: Method) -> Fitted:
        return fit(self._store, self.known, {name: method}, None, None).fitted[name]

    def errors(self, model: Model) -> Results:
        """Over one step, and by step in rollouts."""
        errors = self.evaluator.errors
        cases = self.evaluator.cases
        rollouts = errors.horizons(model, cases, HORIZON)
        return {
            "mse": errors.mse(errors.one_step(model, cases)),
            "rollout": rollouts and {"mse": rollouts.mse, "diverged": rollouts.diverged},
        }

    def codes(self, fitted: Fitted) -> Results:
        """What probes read from them, and the error of decoding the target's own."""
        evaluator = self.evaluator
        assert evaluator.truth
        real = as_steps(evaluator.world.robot, evaluator.cases.data)
        decoded = map_rows(_decoded, (fitted.learner, fitted.params, evaluator.data.scales), real)
        found = describe_codes(evaluator.true_world, evaluator.data, evaluator.truth, fitted)
        return found | {"decoder_mse": evaluator.errors.mse_between(decoded, real.next_obs)}


def _decoded(translator: Translator, params: Params, scales: Scales, step: Step) -> Array:
    networks = translator.bind(params, scales)
    x = scales.inputs(step)
    code = networks.encode(x, scales.change(step))[0]
    return scales.replaced(step, networks.decode(x, code))
