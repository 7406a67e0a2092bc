"""Power: how many events an edge of a given size needs before a verdict is likely to show it."""

import math
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from brierlab.core.display import Result, counted
from brierlab.packs.pack import Pack, PackLike, load_pack
from brierlab.stats.luck import one_share_each
from brierlab.stats.power import POWER, events_needed, look_alpha
from brierlab.workspace import WorkspaceLike
from brierlab_strategy.errors import InputError
from brierlab_strategy.schema import Model, parse

EDGES = (0.01, 0.02, 0.03, 0.05, 0.1, 0.2)


class Question(Model):
    edge: float = Field(ge=1e-6, lt=1)
    price: float = Field(gt=0, lt=1)
    bet_share: float = Field(ge=1e-6, le=1)
    chance: float = Field(ge=0.5, lt=1)
    look: int = Field(ge=1, le=10_000)


class Power(Result):
    """``events`` answers the question, and ``curve`` has the same for other edges."""

    question: Question
    events: int
    curve: pd.DataFrame
    pack: Pack | None
    transfer_events: int | None

    rows_in = "curve"

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.question.model_dump(exclude={"price"} if self.pack else None),
            "events": self.events,
            "pack": self.pack and self.pack.name,
            "transfer_events": self.transfer_events,
            "curve": self.curve.to_dict("records"),
        }

    def sentences(self) -> list[str]:
        asked = self.question
        markets = (
            f"single markets priced at {asked.price * 100:.3g}¢"
            if self.pack is None
            else f"events like those in the transfer split of {self.pack.label}"
        )
        lines = [
            f"An edge of {asked.edge * 100:.3g}¢ a share after costs needs about "
            f"{counted(self.events, 'transfer event')} to be shown {asked.chance:.0%} of the time "
            f"on look {asked.look}.",
            f"That is for {markets}, betting equal shares on {asked.bet_share:.0%} of them.",
        ]
        if self.pack is not None and self.transfer_events is not None:
            times = self.events / self.transfer_events
            reading = "which is enough" if times <= 1 else f"and needs {times:.1f} times as many"
            lines.append(f"{self.pack.name} has {self.transfer_events:,}, {reading}.")
        return [*lines, "A new pack puts about a quarter of its events in transfer."]


def power(
    edge: float = 0.05,
    pack: PackLike | None = None,
    *,
    price: float | None = None,
    bet_share: float = 1.0,
    chance: float = POWER,
    look: int = 1,
    workspace: WorkspaceLike = None,
) -> Power:
    """The events that show ``edge``, in dollars a share after costs, with that ``chance``.

    A pack supplies its prices and event sizes; no outcome is read, so this is no look. Without
    one, each event is a single market at ``price``, by default 0.5.
    """
    if pack is not None and price is not None:
        raise InputError("Give a price or a pack, not both: a pack supplies its own prices.")
    given = {"edge": edge, "bet_share": bet_share, "chance": chance, "look": look}
    asked = parse(Question, {**given, "price": 0.5 if price is None else price}, "power")
    if pack is None and asked.price + asked.edge > 1:
        raise InputError(
            f"edge: a share that costs {asked.price:g} pays at most 1, so it cannot have an edge "
            f"of {asked.edge:g}. Give dollars a share: 5¢ is 0.05."
        )
    opened = None if pack is None else load_pack(pack, workspace=workspace)
    prices, event = np.array([asked.price]), np.zeros(1, int)
    if opened is not None:
        rows = opened.columns("price", "event").take(opened.rows("transfer"))
        if rows.empty:
            raise InputError(f"{opened.name} has no transfer events. Leave out the pack.")
        prices, event = rows["price"].to_numpy(), rows["event"].to_numpy()
    events = len(np.unique(event))
    yardstick = one_share_each(prices, event)
    deviation = yardstick.deviation_usd() / math.sqrt(events / asked.bet_share)
    shares = asked.bet_share * len(event) / events
    alpha = look_alpha(asked.look)
    needed = {
        size: events_needed(size * shares, deviation, alpha, asked.chance)
        for size in sorted({*EDGES, asked.edge})
    }
    curve = pd.DataFrame(needed.items(), columns=["edge", "events"])
    return Power(asked, needed[asked.edge], curve, opened, None if opened is None else events)
