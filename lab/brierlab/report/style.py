"""One look for every figure, without pyplot and without changing the user's matplotlib settings."""

import base64
import io
import textwrap
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import matplotlib.rcsetup
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure

INK, GREY, PALE = "#1f2933", "#66727f", "#cfd6dd"
BLUE, GREEN, RED = "#2563a8", "#0f7b6c", "#c2410c"
WIDTH, HEIGHT = 5.6, 4.1  # inches: still legible when shrunk to a phone

_RC: dict[Any, Any] = {
    "text.parse_math": False,  # so that a $ in a name or an amount stays a $
    "text.usetex": False,
    "text.color": INK,
    "font.size": 10,
    "figure.facecolor": "white",
    "axes.facecolor": "white",
    "axes.edgecolor": PALE,
    "axes.labelcolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.axisbelow": True,
    "axes.formatter.use_mathtext": False,
    "xtick.color": PALE,
    "ytick.color": PALE,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "axes.prop_cycle": matplotlib.rcsetup.cycler(
        color=[BLUE, GREEN, RED, "#7c4dad", "#b8860b", INK, GREY]
    ),
    "legend.frameon": False,
    "legend.fontsize": 9,
    "date.converter": "concise",
    "svg.hashsalt": "brierlab",
}
# matplotlib's settings are global, and the dashboard draws from several threads.
_DRAWING = threading.RLock()


@contextmanager
def styled() -> Iterator[None]:
    with _DRAWING, matplotlib.rc_context(_RC):
        yield


class Chart(Figure):
    """A figure that shows itself in a notebook, once, whether or not pyplot is in use."""

    def draw(self, renderer: RendererBase) -> None:
        with styled():  # most tick labels are only made now
            super().draw(renderer)

    def png(self, dpi: int = 110) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=dpi, metadata={"Software": None})
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        return self.png()

    def data_url(self) -> str:
        with styled(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None})
        return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


@contextmanager
def chart(title: str, about: str, rows: int | None = None) -> Iterator[tuple[Chart, Axes]]:
    """A titled figure with one axes. ``about`` names the data, and ``rows`` sets the height."""
    with styled():
        height = HEIGHT if rows is None else max(2.0 + 0.3 * rows, 2.9)
        figure = Chart(figsize=(WIDTH, height), layout="constrained")
        figure.set_layout_engine("constrained", w_pad=0.1, h_pad=0.08)
        _heading(figure, title, about)
        yield figure, figure.add_subplot()


def _heading(figure: Figure, title: str, about: str) -> None:
    figure.suptitle(title, x=0.015, ha="left", fontsize=12, fontweight="bold")
    lines = "\n".join(textwrap.fill(line, 82, break_on_hyphens=False) for line in about.split("\n"))
    figure.supxlabel(lines, x=0.015, ha="left", fontsize=8.5, color=GREY)


def short(name: object, most: int = 28) -> str:
    """A user's name for something, on one line that fits beside an axis."""
    text = "".join(filter(str.isprintable, " ".join(str(name).split())))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def dollar_label(value: float, _position: object = None) -> str:
    size = round(abs(float(value)), 9)
    places = 0 if size >= 100 or size.is_integer() else 2 if size >= 0.1 else 6
    digits = f"{size:,.{places}f}"
    if places == 6:
        digits = digits.rstrip("0").ljust(4, "0")
    return f"{'−' * bool(value < -1e-9)}${digits}"


def nothing(axes: Axes, why: str) -> None:
    axes.text(0.5, 0.5, why, ha="center", va="center", color=GREY, transform=axes.transAxes)
    axes.set_axis_off()
