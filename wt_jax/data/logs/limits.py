"""How large a log may be. `docs/logs.md` lists these; the limit on arrays is in `data.arrays`."""

from wt_jax.types import UserError

MAX_ROWS = 4_000_000  # in one table or topic
MAX_COLUMNS = 10_000
MAX_LINE = 200_000  # characters
MAX_TEXT_BYTES = 8 * 10**9  # of one table, unpacked
MAX_BAG_BYTES = 50 * 10**9  # of one compressed bag file, unpacked
MAX_PACKING = 1000  # a bag's unpacked size over its packed size
MAX_RECORD_BYTES = 256 * 10**6  # of one MCAP chunk or record, unpacked
MAX_MESSAGE_BYTES = 64_000  # on a topic that is read
MAX_CLOCK_STEPS = 100  # in one bag
MAX_MAPPING_BYTES = 64_000
MAX_NESTING = 32  # of brackets in a mapping file
MAX_DOTS = 1000  # in one line of a mapping file, since dotted keys nest too
MAX_HOURS = 3  # from the first state of a recording to its last
MAX_TRANSITIONS = 2_000_000  # in one import


def check_limit(name: object, found: float, limit: int, unit: str, advice: str) -> None:
    if found > limit:
        raise UserError(f"{name} has more than the limit of {limit:,} {unit}. {advice}")


def check_rows(name: object, rows: float) -> None:
    check_limit(name, rows, MAX_ROWS, "rows", "Split it into shorter recordings.")


def check_columns(name: object, columns: int) -> None:
    advice = "Save a row for each sample, with only the columns that are needed."
    check_limit(name, columns, MAX_COLUMNS, "columns", advice)
