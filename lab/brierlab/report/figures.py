"""What ``.plot()`` calls. Each module imported here registers the figures of some results."""

from brierlab.report import run_plots, study_plots  # noqa: F401
from brierlab.report.plots import kinds
from brierlab.report.style import Chart
from brierlab_strategy.errors import InputError, did_you_mean


def plot(result: object, kind: str | None = None) -> Chart:
    known, what = kinds(result), type(result).__name__
    if not known:
        raise InputError(
            f"This {what} has no figure; .to_pandas() gives its table. Packs, genomes, backtests, "
            "sweeps, comparisons, runs and studies have figures."
        )
    if kind is not None and kind not in known:
        raise InputError(
            f"This {what} has no figure {kind!r}.{did_you_mean(str(kind), known)} "
            f"It has: {', '.join(known)}."
        )
    return known[kind or next(iter(known))]()
