"""A source whose parts live on Dask's workers. A pass is one task for each part, and a fixed tree of merges."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any
from uuid import uuid4

import numpy as np

from galton.errors import DataError, GaltonError, OptionError
from galton.linalg.blas import single_threaded_blas
from galton.sources.source import Source, T, U, add, fold

FAN_IN = 8
CONNECT_SECONDS = 10
_INLINE_BYTES = 100_000
Step = Callable[[Any], Any]


class Cluster(Source[T]):
    """`parts` are delayed values, and `steps` turn each into its items. With no `client`, Dask's own scheduler runs."""

    def __init__(self, parts: Sequence[Any], client: Any, steps: tuple[Step, ...] = ()) -> None:
        self.parts, self.client, self.steps = parts, client, steps

    def __reduce__(self) -> tuple[Any, ...]:
        """A pass's function often holds the whole likelihood. Its sources must not travel with it."""
        return Cluster, ((), None)

    def transform(self, function: Callable[[Iterable[T]], Iterable[U]]) -> Cluster[U]:
        return Cluster(self.parts, self.client, (*self.steps, function))

    def reduce(self, summarise: Callable[[T], U], merge: Callable[[U, U], U] = add) -> U:
        tasks = self._each(partial(_summarise, summarise, merge))
        merging, name = _shipped(merge), f"galton-merge-{uuid4().hex}"
        while len(tasks) > FAN_IN:
            groups = (tasks[first : first + FAN_IN] for first in range(0, len(tasks), FAN_IN))
            tasks = [_task((name, len(tasks), at), _merge, merging, *group) for at, group in enumerate(groups)]
        results = self._compute(tasks)  # merging the last few here spares a trip through the scheduler
        return fold(results, itemgetter(0), merge)

    def cache(self) -> Cluster[T]:
        """Dask remembers how each part was made, and makes it again if its worker is lost."""
        import dask

        tasks = self._each(_Kept)
        if self.client is None:
            return Cluster(dask.persist(*tasks, optimize_graph=False), None)
        return Cluster(self._running().persist(tasks, optimize_graph=False), self.client)

    def shuffle(self, deal: Callable[[T], Iterable[tuple[int, U]]], n_parts: int) -> Cluster[list[U]]:
        """Into no more of Dask's parts than there were. Each piece travels only to the worker that needs it."""
        dealt, name = self._each(lambda items: [piece for item in items for piece in deal(item)]), uuid4().hex
        parts = []
        for numbers in np.array_split(np.arange(n_parts), min(n_parts, len(dealt))):
            first, last = int(numbers[0]), int(numbers[-1])
            picks = (
                _task((f"galton-pick-{name}", first, at), _pick, first, last, some) for at, some in enumerate(dealt)
            )
            parts.append(_task((f"galton-pile-{name}", first), _piles, *picks))
        return Cluster(parts, self.client)

    def __iter__(self) -> Iterator[T]:
        for task in self._each(list):
            yield from self._compute([task])[0]

    def _each(self, last: Step) -> list[Any]:
        steps, name = _shipped((*self.steps, last)), f"galton-pass-{uuid4().hex}"
        return [_task((name, at), _run, steps, part) for at, part in enumerate(self.parts)]

    def _compute(self, tasks: list[Any]) -> list[Any]:
        if self.client is None:
            import dask

            results = list(dask.compute(*tasks, optimize_graph=False))
        else:
            from distributed import KilledWorker

            try:
                graph = {key: value for task in tasks for key, value in task.dask.items()}
                results = self._running().get(graph, [task.key for task in tasks])
            except KilledWorker:
                raise DataError(
                    "Workers died again and again on one part of the data, probably for lack of memory. "
                    "Use smaller partitions or files, or larger workers."
                ) from None
        for result in results:
            if isinstance(result, GaltonError):
                raise result
        return results

    def _running(self) -> Any:
        if self.client.status in ("closing", "closed"):
            raise DataError("The training rows were on a Dask cluster whose client is now closed. Fit the model again.")
        return self.client


def is_dask(data: object) -> bool:
    return "dask" in sys.modules and hasattr(type(data), "__dask_graph__")


def connect(address: object) -> Any:
    """A client of our own, which leaves the user's default one as it is."""
    if not isinstance(address, str):
        raise OptionError(f"scheduler must be an address, such as tcp://10.0.0.5:8786; got {address!r}.")
    try:
        from distributed import Client
    except ImportError:
        raise OptionError('scheduler needs the dask extra. In a clone of galton, run: pip install ".[dask]"') from None
    try:
        return Client(address, set_as_default=False, timeout=CONNECT_SECONDS)
    except (OSError, ValueError, RuntimeError) as error:
        raise OptionError(f"Can't reach a Dask scheduler at {address}: {str(error).rstrip('.')}.") from None


def current_client() -> Any:
    """The client on which the user's own `compute` would run, if any."""
    from dask.base import get_scheduler

    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "scheduler_info") else None


def _task(key: tuple[Any, ...], function: Callable[..., Any], *arguments: Any) -> Any:
    from dask import delayed

    return delayed(function, name=key[0], traverse=False)(*arguments, dask_key_name=key)


def _shipped(function: object) -> Any:
    """Pickled once for the whole pass. A large one is a task of its own, and so goes to each worker only once."""
    import cloudpickle  # type: ignore[import-untyped]
    from dask import delayed

    data = cloudpickle.dumps(function)
    return data if len(data) < _INLINE_BYTES else delayed(data, name=f"galton-function-{uuid4().hex}", traverse=False)


_received = lru_cache(maxsize=2)(pickle.loads)


def _run(steps: bytes, value: Any) -> Any:
    """A user's mistake is returned, not raised: no worker logs it, and the first in the data's order is reported."""
    try:
        with single_threaded_blas(), np.errstate(all="ignore"):
            for step in _received(steps):
                if isinstance(value, GaltonError):
                    break
                value = step(value)
    except GaltonError as error:
        return error
    return value


def _summarise(summarise: Callable[[T], U], merge: Callable[[U, U], U], items: Iterable[T]) -> tuple[U]:
    return (fold(items, summarise, merge),)


def _merge(merge: bytes, *results: Any) -> Any:
    for result in results:
        if isinstance(result, GaltonError):
            return result
    try:
        # A merge may reuse its inputs, which Dask may need again.
        return _summarise(lambda result: deepcopy(result[0]), pickle.loads(merge), results)
    except GaltonError as error:
        return error


def _pick(first: int, last: int, dealt: Any) -> Any:
    return dealt if isinstance(dealt, GaltonError) else _Kept(pair for pair in dealt if first <= pair[0] <= last)


def _piles(*picks: Any) -> Any:
    piles: dict[int, list[Any]] = {}
    for pick in picks:
        if isinstance(pick, GaltonError):
            return pick
        for number, piece in pick:
            piles.setdefault(number, []).append(piece)
    return [piles[number] for number in sorted(piles)]


class _Kept:
    """A cached part. It tells Dask its true size, or the scheduler would move it about freely and never spill it."""

    def __init__(self, items: Iterable[Any]) -> None:
        self.items = list(items)
        head, buffers = self._pickled()
        self.size = len(head) + sum(map(len, buffers))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __sizeof__(self) -> int:
        return self.size

    def __reduce__(self) -> tuple[Any, ...]:
        return _realigned, self._pickled()

    def _pickled(self) -> tuple[bytes, list[np.ndarray]]:
        buffers: list[pickle.PickleBuffer] = []
        head = pickle.dumps(self.items, protocol=5, buffer_callback=buffers.append)
        return head, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]


def _realigned(head: bytes, buffers: list[np.ndarray]) -> _Kept:
    """Dask may deliver an array at any address, and a misaligned one is ten times slower to multiply."""
    return _Kept(pickle.loads(head, buffers=[data.copy() if data.ctypes.data % 8 else data for data in buffers]))
