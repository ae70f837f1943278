"""Progress bars, with the time left. A stage that ends within two seconds shows none."""

from collections.abc import Iterable
from typing import Any

import tqdm


def progress(title: str, items: Iterable[Any] | None = None, **options: Any) -> tqdm.tqdm:
    return tqdm.tqdm(items, desc=title, **{"delay": 2, "mininterval": 2} | options)
