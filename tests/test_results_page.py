"""docs/results.md against the figures that the trials left in docs/results.json."""

import json
from pathlib import Path

import pytest
from support.summary import Summary, with_tables

DOCS = Path(__file__).parents[1] / "docs"


def trial(seed, **rewards):
    return {
        "seed": seed,
        "transfer": {method: {"reward": reward} for method, reward in rewards.items()},
    }


def test_recovery_is_against_the_oracle_of_the_same_seed_and_target():
    found = Summary(
        {
            "go2_payload-seed0": trial(0, no_adaptation=1, oracle=2),
            "go2_payload-seed1": trial(1, no_adaptation=1, oracle=5),
            "go2_unmodelled-seed1": trial(1, no_adaptation=1, oracle=9),
            "go2_payload_untold-seed1": trial(1, no_adaptation=1, world_translation=4),
            "go2_payload_untold-seed2": trial(2, no_adaptation=1, world_translation=4),
        }
    )
    untold = "go2_payload_untold"  # whose seed 2 has no oracle
    assert found.values(untold, found.recovery(untold)) == pytest.approx([0.75])


def test_the_tables_are_those_of_the_stored_trials():
    page, stored = (
        (DOCS / "results.md").read_text("utf-8"),
        json.loads((DOCS / "results.json").read_text()),
    )
    assert with_tables(page, Summary(stored["trials"])) == page
    assert "-->\n\n" not in page  # a table without rows
