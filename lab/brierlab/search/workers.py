"""Running independent jobs here or on a Dask scheduler. Jobs are pure, so results are the same."""

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from brierlab_strategy.errors import InputError, needs_extra

Mapper = Callable[[Callable[..., Any], Iterable[Any]], Iterable[Any]]


@contextmanager
def workers(scheduler: str | None) -> Iterator[Mapper]:
    """Yield something like ``map``. Dask runs a job again if its worker dies."""
    if scheduler is None:
        yield map
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError(needs_extra("A Dask scheduler", "dask")) from None
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except OSError, ValueError:
        raise InputError(f"No Dask scheduler answers at {scheduler}. Check the address.") from None

    def mapper(function: Callable[..., Any], jobs: Iterable[Any]) -> Iterator[Any]:
        # A function may carry a whole frame, so it is sent once. It goes as a task because
        # scattered data would be lost with the worker that held it.
        shared = client.submit(_itself, function, pure=False)
        futures = [client.submit(operator.call, shared, job, pure=False) for job in jobs]
        return (future.result() for future in futures)

    with client:
        yield mapper


def _itself(function: Callable[..., Any]) -> Callable[..., Any]:
    return function
