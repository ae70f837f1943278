"""Settings that a compiled program takes as arguments, so that a sweep over them compiles once."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax

from wt_jax.config.checking import Section

SectionClass = TypeVar("SectionClass", bound=type[Section])
Static = tuple[tuple[str, ...], tuple[tuple[str, Any], ...]]


def traced(*names: str) -> Callable[[SectionClass], SectionClass]:
    """Makes a section a pytree whose leaves are the keys `names`.

    Its other keys shape the program. So does a zero, which switches a part off.
    """

    def flatten(section: Section) -> tuple[list[Any], Static]:
        values = dict(section)
        leaves = tuple(name for name in names if not _is_zero(values[name]))
        fixed = tuple(item for item in values.items() if item[0] not in leaves)
        return [values[name] for name in leaves], (leaves, fixed)

    def register(section_class: SectionClass) -> SectionClass:
        def unflatten(static: Static, values: Sequence[Any]) -> Section:
            leaves, fixed = static
            return section_class.model_construct(
                **dict(fixed), **dict(zip(leaves, values, strict=True))
            )

        jax.tree_util.register_pytree_node(section_class, flatten, unflatten)
        return section_class

    return register


def _is_zero(value: Any) -> bool:
    return isinstance(value, int | float) and value == 0
