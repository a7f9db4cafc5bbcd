"""How much memory a fit may take."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from numbers import Real
from pathlib import Path, PurePosixPath

from galton.errors import OptionError

DEFAULT_SHARE = 0.5
_SIZE = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:e\d{1,2})?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


def budget(memory: object) -> int:
    """Bytes, from a size such as "500MB", "2GiB" or 10**9; or a share of what this process may use."""
    if memory is None:
        return int(DEFAULT_SHARE * usable_memory())
    size = float(memory) if isinstance(memory, Real) and not isinstance(memory, bool) else 0.0
    if isinstance(memory, str) and (match := _SIZE.fullmatch(memory)):
        number, prefix, binary = match.groups()
        size = float(number) * (1024 if binary else 1000) ** " kmgt".index((prefix or " ").lower())
    if not 1 <= size < float("inf"):
        raise OptionError(f'memory must be a size such as "500MB" or "2GiB", or a number of bytes; got {memory!r}.')
    return int(size)


@cache
def usable_memory() -> int:
    import psutil

    return min([psutil.virtual_memory().total, *container_limits()])


def container_limits(root: Path = Path("/")) -> Iterator[int]:
    """The limits of this process's control groups, v1 or v2, and of every group above them."""
    try:
        groups = [line.split(":", 2) for line in (root / "proc/self/cgroup").read_text().splitlines()]
    except OSError:
        return
    for _, controllers, path in groups:
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, file = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # no such group is mounted here, or its limit is "max"
                yield int((root / "sys/fs/cgroup" / mount / folder / file).read_text())
