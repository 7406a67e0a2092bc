"""How results and progress show themselves: as JSON, in a terminal and in a notebook."""

import html
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, cast, dataclass_transform

lazy import pandas as pd
lazy from matplotlib.figure import Figure

from brierlab.core.plugins import plugin

SHOWN_ROWS = 60


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Result(ABC):
    """Every subclass is a frozen dataclass that keeps this repr."""

    # The attribute that `to_pandas` returns, if it is one.
    rows_in: ClassVar[str] = ""
    # The columns of `to_pandas` to show under the sentences, unless `table` says otherwise.
    shown: ClassVar[Sequence[str]] = ()

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, repr=False)(cls)

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        return asdict(cast(Any, self))

    @abstractmethod
    def sentences(self) -> list[str]:
        """The result in plain words, the most important first."""

    def closing(self) -> list[str]:
        """Sentences to end on, under the table."""
        return []

    def table(self) -> pd.DataFrame | None:
        """A small table to show under the sentences."""
        if self.shown:
            return self.to_pandas()[list(self.shown)]
        return self.to_pandas() if self.rows_in else None

    @property
    def failed(self) -> bool:
        """Whether the command should exit non-zero after printing this."""
        return False

    def to_pandas(self) -> pd.DataFrame:
        table = getattr(self, self.rows_in) if self.rows_in else self.table()
        return pd.json_normalize(self.to_dict()) if table is None else table

    def plot(self, kind: str | None = None) -> Figure:
        figure: Figure = plugin("figures")(self, kind)
        return figure

    def __repr__(self) -> str:
        lines, table = self.sentences(), self.table()
        if table is not None and len(table):
            lines = [*lines, "", table.to_string(**_style(table))]
        closing = self.closing()
        return "\n".join([*lines, *[""] * bool(closing), *closing])

    def _repr_html_(self) -> str:
        parts, table = [f"<p>{html.escape(line)}</p>" for line in self.sentences()], self.table()
        if table is not None and len(table):
            parts.append(table.to_html(border=0, **_style(table)))
        parts += [f"<p>{html.escape(line)}</p>" for line in self.closing()]
        # Without the class, Jupyter typesets whatever lies between two dollar amounts.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Message(Result):
    """The result of a command that has only a few words and figures to report."""

    text: str
    data: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return self.data

    def sentences(self) -> list[str]:
        return self.text.splitlines()


def data_frame(rows: Iterable[Any], columns: list[str] | None = None) -> pd.DataFrame:
    """For modules that must load without pandas."""
    return pd.DataFrame(rows, columns=columns)


def usd(amount: float, signed: bool = False) -> str:
    """Dollars, with more decimals for amounts that cents would hide."""
    digits = 4 if 0 < abs(amount) < 0.01 else 2
    sign = "-" if amount < 0 else "+" if signed else ""
    return f"{sign}${abs(amount):,.{digits}f}"


def cents(dollars: float) -> str:
    return f"{float(f'{100 * dollars:.2g}'):g}¢"


def interval_text(low: float, high: float, spell: Callable[[float], str] = "{:+.4f}".format) -> str:
    """To follow a figure; nothing where there is no interval."""
    return "" if math.isnan(low) else f" (95% interval {spell(low)} to {spell(high)})"


def how_often(p_value: float) -> str:
    return f"{p_value:.1%}" if p_value >= 1e-3 else "under 0.1%"


def listed(names: Sequence[str], most: int = 4) -> str:
    """Such as "a, b and c", or "a, b, c, d and 3 more"."""
    shown = [*names[:most], *[f"{len(names) - most} more"] * (len(names) > most)]
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def _style(table: pd.DataFrame) -> dict[str, Any]:
    """Options that give each column of numbers one precision, so that its decimals line up."""
    formatters = {
        name: ("{:,.2f}" if column.abs().max() >= 1 else "{:.4f}").format
        for name, column in table.items()
        if column.dtype.kind == "f"
    }
    return {"index": False, "na_rep": "", "formatters": formatters, "max_rows": SHOWN_ROWS}


def dollars(amount: float) -> float:
    """Rounded to a millionth, so that sums taken in different orders print the same."""
    return round(float(amount), 6) + 0.0


@contextmanager
def progress_bar(label: str, total: int | None) -> Iterator[Callable[..., None]]:
    """Yield ``advance(steps=1)``. The bar is on standard error, and only if someone is watching."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    hidden = not console.is_terminal
    with Progress(console=console, transient=True, disable=hidden, redirect_stdout=False) as bar:
        task = bar.add_task(escape(label), total=total)
        yield lambda steps=1: bar.advance(task, steps)
