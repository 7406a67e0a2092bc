"""A progress bar on standard error, shown only where someone is watching."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(label: str, total: int | None, show: bool = True) -> Iterator[Callable[..., None]]:
    """Yield ``advance(steps=1)``."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    hidden = not (show and console.is_terminal)
    with Progress(console=console, transient=True, disable=hidden, redirect_stdout=False) as bar:
        task = bar.add_task(escape(label), total=total)
        yield lambda steps=1: bar.advance(task, steps)
