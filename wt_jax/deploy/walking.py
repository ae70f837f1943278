"""The closed-loop trial that an imported policy goes through before any work is done on it."""

from wt_jax.deploy.mistakes import usual_mistakes
from wt_jax.deploy.onboard import Onboard
from wt_jax.deploy.phase_at_rest import AT_REST, STILL
from wt_jax.deploy.trial import BundleTrial, run_trial
from wt_jax.policy.formats.description import check_description
from wt_jax.policy.formats.imported import ImportedPolicy
from wt_jax.policy.formats.specs import spec_table
from wt_jax.policy.network import Network
from wt_jax.policy.observations import with_other_phase_rule
from wt_jax.policy.store import Policy
from wt_jax.tasks.world import World
from wt_jax.types import Actor, Packaging, UserError

SECONDS = 4.0
LEAST_SHARE = 0.3  # of the commanded speed, below which a policy does not follow it
AFTER_A_FALL = (
    "Check that --config names its robot, and that its description has the joint order, gains, "
    "default pose, action scale and observations that it was trained with."
)


def check_walks(world: World, policy: Policy) -> list[str]:
    """Refuses a policy that falls in plain MuJoCo. Returns what else the user should know."""
    actor = policy.agent.to_actor(policy.weights)
    warnings = policy_warnings(world, actor)
    trial = _trial(world, actor, world.task(actor.spec).first_command)
    if trial.fell:
        advice = (
            f"The policy falls in the simulator: it {trial}. {advice_after_a_fall(world, actor)}"
        )
        raise UserError("\n".join([advice, *warnings]))
    if trial.velocity and trial.velocity[0] < LEAST_SHARE * trial.command[0]:
        warnings.append(
            f"The policy hardly follows its command in the simulator: it {trial}. "
            "Check the order and the scales of its observations."
        )
    return warnings


def advice_after_a_fall(world: World, actor: Actor) -> str:
    """Tries the usual mistakes in a description, and names the one without which it walks best."""
    if not world.robot.layout.floating or actor.spec.packaging == Packaging():
        return AFTER_A_FALL
    command = world.task(actor.spec).first_command
    if _walks(_trial(world, actor, command)):  # the fault is not in the description
        return AFTER_A_FALL
    mistakes = usual_mistakes(actor.spec, world.robot)
    trials = {text: _trial(world, actor._replace(spec=spec), command) for text, spec in mistakes}
    walking = {text: trial for text, trial in trials.items() if _walks(trial)}
    if not walking:
        return f"None of {len(trials)} usual mistakes in a description explains it. {AFTER_A_FALL}"
    best = min(walking, key=lambda text: _tracking_error(walking[text]))
    return (
        f"It walks {best}: it {walking[best]}. Check that against its training, and correct its "
        "description."
    )


def policy_warnings(world: World, actor: Actor) -> list[str]:
    """What was found in reading the policy, what it needs of the robot, and how it stands."""
    spec = actor.spec
    warnings = list(spec.packaging.warnings)
    if any(term.name == "base_lin_vel" for term in spec.terms):
        warnings.append(
            "The policy reads base_lin_vel, which the robot does not measure. It needs an "
            "estimator there, and gets the true velocity here."
        )
    if any(term.scan for term in spec.terms):
        warnings.append(
            "The policy reads height_scan, which the robot must supply. It gets the simulated "
            "ground here, without noise. No log holds a scan, so the logs cannot show their policy."
        )
    if undriven := [name for name in world.robot.sdk_joints if name not in spec.joints]:
        warnings.append(
            f"The policy drives {len(spec.joints)} of the robot's joints. These are held at "
            f"their default: {', '.join(undriven)}."
        )
    if world.robot.layout.floating and any(term.name == "gait_phase" for term in spec.terms):
        warnings += _phase_at_rest(world, actor)
    return warnings


def _phase_at_rest(world: World, actor: Actor) -> list[str]:
    """No key of Unitree's says what the phase does at rest, so both rules are tried."""
    spec = actor.spec
    if spec.packaging == Packaging():
        return []  # it was trained here, under the rule that it has
    own = _trial(world, actor, AT_REST)
    if _stands_still(own):
        return []
    other = with_other_phase_rule(spec)
    trial = _trial(world, actor._replace(spec=other), AT_REST)
    if trial.fell or not (own.fell or _stands_still(trial)):
        return []
    zero_below = max(term.zero_below for term in other.terms)
    rule = "is (0, 0)" if zero_below else "runs on"
    does = "stands still" if _stands_still(trial) else "stays up"
    return [
        f"The policy {does} under no command only if gait_phase {rule} at rest. If it was "
        f"trained so, set the term's params.zero_below to {zero_below:g}, and check that the "
        "robot's controller does the same."
    ]


def _walks(trial: BundleTrial) -> bool:
    if trial.clip_rmse:
        return not trial.fell
    speed = trial.velocity[0] if trial.velocity else 0.0
    return not trial.fell and abs(speed - trial.command[0]) < trial.command[0] / 2


def _tracking_error(trial: BundleTrial) -> float:
    if trial.clip_rmse:
        return sum(trial.clip_rmse)
    assert trial.lin_vel_rmse is not None and trial.yaw_rate_rmse is not None
    return trial.lin_vel_rmse + trial.yaw_rate_rmse / 2


def _stands_still(trial: BundleTrial) -> bool:
    return not trial.fell and trial.joint_speed is not None and trial.joint_speed < STILL


def _trial(world: World, actor: Actor, command: tuple[float, ...]) -> BundleTrial:
    description = check_description(spec_table(actor.spec, world.robot), "the policy")
    onboard = Onboard(ImportedPolicy(actor, description, Network.of(actor).runtime), world.robot)
    domain = world.config.source.model_copy(update={"unmodelled": None, "noise": 0.0})
    return run_trial(onboard, world.robot, domain, command, SECONDS)
