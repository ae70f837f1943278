"""How large a policy's files and its network may be."""

MAX_FILE_BYTES = 100_000_000  # also once unpacked
MAX_WEIGHTS = 10_000_000
MAX_WIDTH = 20_000  # numbers in an input, or in any value that is computed from one
MAX_NODES = 1000
MAX_REPEATS = 200  # steps of a sequence, and taps or padding of a convolution


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"it has {count:,} {what}, over the limit of {limit:,}")
