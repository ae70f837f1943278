"""Which of a logger's mistakes explains the relations that a recording breaks.

A relation shows that two signals disagree, and seldom which is wrong. So each repair that restores
it is tried on all relations, and is proved only if it leaves them plainly better than any other.
"""

from typing import NamedTuple

import numpy as np

from wt_jax.data.logs.relations.excerpt import Excerpt
from wt_jax.data.logs.relations.repairs import Misfits, Repair, listing
from wt_jax.data.logs.relations.table import POLICY, RELATIONS, Relation

PROMISE = 0.9  # what a repair must leave at most, in a few windows, to be tried on all
MARGIN = 0.25  # in `_cost`, by which a repair must beat the next best

Findings = dict[Relation, Misfits]


class Diagnosis(NamedTuple):
    """Sound, if it has neither a repair nor a fault."""

    checked: tuple[str, ...] = ()  # the relations that the recording has the signals for
    repair: Repair | None = None
    fault: str | None = None  # what no repair is proved to mend


def diagnose(excerpt: Excerpt) -> Diagnosis:
    findings = _measure(excerpt)
    checked = tuple(relation.name for relation in findings)
    proved: dict[Repair, float] = {}
    doubts = {}
    for relation in findings:
        rivals = _explanations(relation, excerpt, findings)
        if len(rivals) == 1 and all(each.exact for each in rivals):
            proved |= rivals
        elif rivals:
            doubts[relation] = "; or else ".join(each.mistake for each in list(rivals)[:3])
    if proved:
        return Diagnosis(checked, min(proved, key=proved.__getitem__))
    faults = _broken(findings) | doubts
    for relation in () if doubts else faults:
        repair = relation.last_resort(excerpt)
        if repair and repair.exact:
            return Diagnosis(checked, repair)
        if repair:
            faults[relation] = repair.mistake
    in_order = [faults[relation] for relation in findings if relation in faults]
    return Diagnosis(checked, fault=min(in_order, key=is_unexplained, default=None))


def is_unexplained(fault: str) -> bool:
    """Any mistake in the policy's inputs breaks its relation too, which names no cause."""
    return fault == POLICY.broken


def _measure(excerpt: Excerpt) -> Findings:
    return {relation: misfits for relation in RELATIONS if (misfits := relation.measure(excerpt))}


def _explanations(relation: Relation, excerpt: Excerpt, findings: Findings) -> dict[Repair, float]:
    """The best repair of some part of the relation, and those about as good, with their costs."""
    unusual = {part: x for part, x in findings[relation].items() if x > relation.usual}
    if not unusual:
        return {}
    glance = excerpt.liveliest()
    at_a_glance = relation.measure(glance)
    costs = {}
    for repair in relation.repairs(excerpt):
        if _remainder(at_a_glance, relation.measure(glance.after(repair.apply))) > PROMISE:
            continue
        trial = excerpt.after(repair.apply)
        if _remainder(unusual, relation.measure(trial)) < relation.remainder:
            costs[repair] = _cost(findings | _measure(trial))
    ranked = sorted(costs, key=costs.__getitem__)
    if not ranked or costs[ranked[0]] > _cost(findings) - MARGIN:
        return {}
    return {each: costs[each] for each in ranked if costs[each] < costs[ranked[0]] + MARGIN}


def _remainder(before: Misfits, after: Misfits) -> float:
    """What is left of the misfit of the part that gained most."""
    return min((after.get(part, np.inf) / (x + 1e-9) for part, x in before.items()), default=0.0)


def _cost(findings: Findings) -> float:
    """The sum of the misfits' logarithms, which stop falling at about those of sound logs."""
    return sum(
        np.log(np.hypot(list(misfits.values()), relation.usual / 2)).sum()
        for relation, misfits in findings.items()
    )


def _broken(findings: Findings) -> dict[Relation, str]:
    faults = {}
    for relation, misfits in findings.items():
        if parts := [part for part, misfit in misfits.items() if misfit > relation.limit]:
            faults[relation] = relation.broken.format(parts=listing(parts))
    return faults
