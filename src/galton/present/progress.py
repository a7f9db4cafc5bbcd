"""Progress on standard error, if that is a terminal and the work is slow enough to be worth it."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

QUIET_SECONDS = 1.0
_terminal = threading.Lock()  # two bars at once would overwrite each other


@contextmanager
def progress(description: str, total: int | None = None, unit: str = "") -> Iterator[Callable[..., None]]:
    """Gives `advance(count=1)`, which any thread may call. The bar is erased when the work ends."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda count=1: None
        return
    began, done = time.monotonic(), 0
    bar: Any = None
    counting = threading.Lock()

    def advance(count: int = 1) -> None:
        nonlocal done, bar
        with counting:
            done += count
            if bar is None and time.monotonic() - began >= QUIET_SECONDS and _terminal.acquire(blocking=False):
                shown.callback(_terminal.release)
                bar = shown.enter_context(_bar(description, total, unit))
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as shown:
        yield advance


def _bar(description: str, total: int | None, unit: str) -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    count = "{task.completed:,}" + ("" if total is None else f" of {total:,}")
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn(f"{count} {unit}".strip()),
        *([] if total is None else [TimeRemainingColumn()]),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task(description, total=total)
    return bar
