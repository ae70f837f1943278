"""The settings that a compiled loop takes as arguments, so that runs which differ only in them share one program."""

from typing import Any

from wt_jax.config.schema import Config

# Zero switches a part off, and so is compiled in.
NUMBERS = {
    "ppo": ("learning_rate", "final_rate", "discount", "gae_lambda", "clip", "entropy"),
    "fit": ("learning_rate", "weight_decay", "max_correction"),
    "translator": (
        "kl",
        "blind",
        "classifier",
        "adversarial",
        "cycle",
        "identity",
        "displacement",
        "energy",
        "wrench",
    ),
    "hidden": ("scale", "redraw"),
    "data": ("action_noise",),
}
UNREAD = (
    "seed",
    "policy",
    "source",
    "target",
    "data",
    "calibration",
    "randomization",
    "verdict",
    "evaluation",
    "score",
)
Numbers = dict[str, dict[str, Any]]


def split_numbers(config: Config) -> tuple[Config, Numbers]:
    """What shapes the loop's program, and the numbers that `with_numbers` puts back."""
    numbers = {
        section: {key: value for key in keys if (value := getattr(getattr(config, section), key))}
        for section, keys in NUMBERS.items()
    }
    blank = config.model_copy(
        update={"name": ""} | {key: Config.model_fields[key].default for key in UNREAD}
    )
    blank = with_numbers(
        blank, {section: dict.fromkeys(keys, 0.0) for section, keys in NUMBERS.items()}
    )
    return with_numbers(
        blank, {section: dict.fromkeys(own, 1.0) for section, own in numbers.items()}
    ), numbers


def with_numbers(config: Config, numbers: Numbers) -> Config:
    """Unchecked, so the numbers may be traced."""
    return config.model_copy(
        update={key: getattr(config, key).model_copy(update=own) for key, own in numbers.items()}
    )
