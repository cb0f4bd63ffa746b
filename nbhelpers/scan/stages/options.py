"""What the user can set about a scan."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Options:
    timeout: float = 60.0
    workers: int | None = None
    limit: int | None = None
    client: Any = None
    spread: int | None = None
    quick: bool = False
    """Read only a spread of the samples if all of them would take long."""
    consume: bool = False
    """Read a stream even if that takes its items away from training."""
