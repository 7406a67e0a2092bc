"""A pack: frozen snapshots, resolutions and imported forecasts, read a column at a time."""

import math
import os
from collections.abc import Iterator
from dataclasses import field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pyarrow import ArrowException

from brierlab.core.arrays import Array
from brierlab.core.display import Result, counted
from brierlab.core.expansion import check_parquet
from brierlab.packs import quotes, store
from brierlab.packs.context import load_context
from brierlab.packs.replies import PROVENANCES, Replies, no_replies
from brierlab.packs.splits import EARLY, MIN_EVENTS, SPLITS
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace
from brierlab_strategy.errors import InputError, did_you_mean
from brierlab_strategy.records import Quote, Resolution, Snapshot
from brierlab_strategy.rule import ANSWERED, FAILED, NEVER_ASKED

_FACTS = ("hash", "snapshots", "events", "forecasters", "split_method", "simulated")
_QUOTE = ("price", "bid", "ask", "yes_depth_usd", "no_depth_usd")
_PLAIN = (
    *store.KEY, "fee_rate", "event_id", "category", "question", "rules", "deadline", "starts_at",
    "earlier_price",
)  # fmt: skip
_RECORDS_AT_ONCE = 10_000

# Measuring the text of a larger file would slow every command, so only `Pack.verify` does.
_ALWAYS_MEASURED_BYTES = 2**20


class Pack(Result):
    """Rows are numbered from 0 in order of (decided_at, venue, market_id).

    ``split_method`` is ``time``, or ``event`` where there was too little history to split by time.
    """

    path: Path
    hash: str
    size: int
    forecasters: tuple[str, ...]
    split_method: str
    simulated: bool
    manifest: dict[str, Any] = field(hash=False)
    _columns: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def label(self) -> str:
        return f"{self.name} (simulated data)" if self.simulated else self.name

    def heading(self) -> dict[str, Any]:
        """What a result on this pack says of it in JSON."""
        return {"pack": self.name, "simulated": self.simulated}

    def columns(self, *names: str) -> pd.DataFrame:
        """These columns, or all of them, for every snapshot. Each is read from disk once."""
        names = names or tuple(store.SNAPSHOT_COLUMNS)
        for name in names:
            if name not in store.SNAPSHOT_COLUMNS:
                hint = did_you_mean(name, store.SNAPSHOT_COLUMNS)
                raise InputError(f"A pack has no column {name!r}.{hint}")
        for table in ("snapshots", "resolutions"):
            unread = [n for n in store.TABLES[table] if n in names and n not in self._columns]
            if unread:
                found = store.read(self.path, table, unread)
                self._columns.update({name: found[name] for name in unread})
        return pd.DataFrame({name: self._columns[name] for name in names}, copy=False)

    def rows(self, split: str) -> NDArray[np.int64]:
        """A split's row numbers. ``all`` is every resolved snapshot, even those in no split."""
        if split not in (*SPLITS, "all"):
            raise InputError(f"There is no split {split!r}. Use opt, held-out, transfer or all.")
        name, wanted = ("status", "resolved") if split == "all" else ("split", split)
        return np.flatnonzero(self.columns(name)[name] == wanted).astype(np.int64)

    @cached_property
    def market(self) -> NDArray[np.int32]:
        """By snapshot: a number for its market. Only where an event has several are names read."""
        event = self.columns("event")["event"].to_numpy()
        market, shared = np.arange(len(event), dtype=np.int32), np.bincount(event)[event] > 1
        if shared.any():
            names = self.columns("venue", "market_id").assign(row=market)[shared]
            market[shared] = names.groupby(["venue", "market_id"], sort=False)["row"].transform(
                "first"
            )
        return market

    @cached_property
    def unusable(self) -> quotes.Unusable:
        """Prices that an import would now leave out."""
        return quotes.unusable_quotes(self.columns(*quotes.COLUMNS))

    def replies(self, forecaster: str) -> Replies:
        """An imported forecaster's reply to each snapshot: samples averaged, costs summed."""
        if forecaster not in self.forecasters:
            raise InputError(
                f"Pack {self.name} has no forecaster {forecaster!r}. It has: "
                f"{', '.join(self.forecasters) or 'none'}."
            )
        names = ["row", "probability", "cost_usd", "provenance", "closer_look"]
        found = store.read(self.path, "forecasts", names, forecaster)
        row = found["row"].to_numpy(np.intp)

        def total(values: pd.Series[Any] | None) -> Array:
            return np.bincount(row, None if values is None else values.fillna(0), self.size)

        asked, answers = total(None) > 0, total(found["probability"].notna())
        replies = no_replies(self.size, NEVER_ASKED)
        replies["state"][asked] = FAILED
        replies["state"][answers > 0] = ANSWERED
        replies["probability"] = total(found["probability"]) / np.where(answers, answers, np.nan)
        replies["cost_usd"] = total(found["cost_usd"])
        replies["cost_known"] = asked & (total(found["cost_usd"].isna()) == 0)
        replies["closer_look"] = total(found["closer_look"]) > 0
        for code, name in enumerate(PROVENANCES):  # from best to worst, so the worst is kept
            replies["provenance"][row[found["provenance"] == name]] = code
        return replies

    def forecasts(self) -> pd.DataFrame:
        """Every imported rollout; ``row`` is its snapshot."""
        return store.read(self.path, "forecasts", list(store.TABLES["forecasts"]))

    def snapshots(self, rows: ArrayLike) -> Iterator[Snapshot]:
        """What a forecaster may see of these rows."""
        for values in self._records(rows, *_PLAIN, *_QUOTE, "yes_label", "no_label", "context"):
            yield Snapshot(
                quote=Quote(*(values[name] for name in _QUOTE)),
                labels=(values["yes_label"], values["no_label"]),
                **{name: values[name] for name in _PLAIN},
                **load_context(values["context"]),
            )

    def resolutions(self, rows: ArrayLike) -> Iterator[Resolution]:
        for values in self._records(rows, *store.TABLES["resolutions"]):
            yield Resolution(**values)

    def _records(self, rows: ArrayLike, *names: str) -> Iterator[dict[str, Any]]:
        for part in self._parts(np.asarray(rows, np.intp), names):
            for values in zip(*(_plain_values(part[name]) for name in names), strict=True):
                yield dict(zip(names, values, strict=True))

    def _parts(self, rows: Array, names: tuple[str, ...]) -> Iterator[pd.DataFrame]:
        # One pass over a large pack need not hold its text.
        if len(rows) > _RECORDS_AT_ONCE and np.array_equal(rows, np.arange(self.size)):
            yield from store.batches(self.path, names)
            return
        frame = self.columns(*names)
        for start in range(0, len(rows), _RECORDS_AT_ONCE):
            yield frame.take(rows[start : start + _RECORDS_AT_ONCE])

    def verify(self) -> None:
        """Recompute the content hash from the rows on disk; raise InputError if it differs."""
        store.check_files(self.path, self.manifest)
        _check_expansion(self.path)
        tables = {name: store.read(self.path, name, list(t)) for name, t in store.TABLES.items()}
        if store.content_hash(tables, self.split_method, self.simulated) != self.hash:
            raise store.damaged(self.path)

    def to_dict(self) -> dict[str, Any]:
        shown = {key: value for key, value in self.manifest.items() if key != "files"}
        return {"name": self.name, "path": str(self.path), **shown}

    def sentences(self) -> list[str]:
        forecasters = f"Forecasters: {', '.join(self.forecasters) or 'none'}."
        return [self.headline(), forecasters, *self.caveats()]

    def headline(self) -> str:
        size = f"{counted(self.size, 'snapshot')} of {counted(self.manifest['events'], 'event')}"
        return (
            f"Pack {self.name} ({self.hash[:12]}) holds {size}{', all simulated' * self.simulated}."
        )

    def caveats(self) -> list[str]:
        by_event = (
            "It is split by event, not by time. A time split needs resolved_at or deadline, and "
            f"{MIN_EVENTS} events in each part."
        )
        left_out = _tally("In no split", self.manifest["left_out"])
        return [*[by_event] * (self.split_method == "event"), *left_out, *self.assumptions()]

    @property
    def decides_after_its_prices(self) -> bool:
        """Whether it is a harvest by 0.1.0, whose prices may be hours older than its decisions."""
        old = any("hours old at the decision" in note for note in self.manifest["notes"])
        return old and not self.manifest["source"].startswith("manifold")

    def assumptions(self) -> list[str]:
        """What was dropped or assumed on the way in."""
        return [*_tally("Not imported", self.manifest["not_imported"]), *self.manifest["notes"]]

    def table(self) -> pd.DataFrame:
        return pd.DataFrame([{"split": name, **self.manifest["splits"][name]} for name in SPLITS])

    def __getstate__(self) -> dict[str, Any]:
        # A worker reads the columns it needs, rather than being sent all that were cached.
        return {**vars(self), "_columns": {}}


type PackLike = Pack | str | os.PathLike[str]


def load_pack(pack: PackLike, *, workspace: WorkspaceLike = None) -> Pack:
    """Open a pack by name or folder. One whose files were edited is refused."""
    if isinstance(pack, Pack):
        return pack
    home = open_workspace(workspace)
    for folder in (home.packs / pack, Path(pack).expanduser()):
        if _is_pack(folder):
            try:
                manifest = store.read_manifest(folder)
            except RecursionError:
                raise store.damaged(folder / store.MANIFEST) from None
            store.check_files(folder, manifest)
            _check_expansion(folder, _ALWAYS_MEASURED_BYTES)
            facts = {name: manifest[name] for name in ("hash", "split_method", "simulated")}
            facts.update(size=manifest["snapshots"], forecasters=tuple(manifest["forecasters"]))
            return Pack(folder.resolve(), manifest=manifest, **facts)
    names = pack_names(home)
    known = f"It has: {', '.join(names)}." if names else "Make one with `brierlab pack import`."
    raise InputError(f"There is no pack {str(pack)!r} in {home.packs}. {known}")


def _check_expansion(folder: Path, up_to_bytes: float = math.inf) -> None:
    """Checksums show that a pack is as it was frozen, but anyone may have frozen it."""
    for path in (folder / f"{table}.parquet" for table in store.TABLES):
        if (about := path.stat()).st_size <= up_to_bytes:
            _check_file(path, about.st_size, about.st_mtime_ns)


@lru_cache(maxsize=64)
def _check_file(path: Path, *version: int) -> None:
    try:
        check_parquet(path)
    except ArrowException:
        raise store.damaged(path) from None


def _tally(lead: str, counts: dict[str, int]) -> list[str]:
    reasons = "; ".join(f"{why}: {count:,}" for why, count in counts.items())
    return [f"{lead}: {reasons}."] * bool(counts)


def priced_rows(pack: Pack) -> Array:
    """The rows with a payout and a real price. A pack from the first release may hold others."""
    return np.intersect1d(pack.rows("all"), np.flatnonzero(~pack.unusable.rows), assume_unique=True)


def evidence_rows(pack: Pack) -> Array:
    """Less the early resolvers, which are in the pack only because of how they resolved."""
    rows = priced_rows(pack)
    return np.asarray(rows[(pack.columns("left_out")["left_out"] != EARLY).to_numpy()[rows]])


def require_evidence(pack: Pack) -> None:
    if (
        len(pack.rows("all"))
        and not len(evidence_rows(pack))
        and EARLY in pack.manifest["left_out"]
    ):
        raise InputError(
            f"Every settled market of {pack.name} has a deadline after the last resolution, so it "
            "is there only because it settled early, which can look like an edge. Correct the "
            "deadlines, or add markets whose deadline has passed."
        )


def pack_names(workspace: Workspace) -> list[str]:
    return sorted(path.name for path in workspace.packs.glob("[!.]*") if _is_pack(path))


def _is_pack(folder: Path) -> bool:
    return (folder / store.MANIFEST).is_file() or (folder / "snapshots.parquet").is_file()


def _plain_values(column: pd.Series[Any]) -> list[Any]:
    """Python values, with None for what is missing."""
    values = column.dt.to_pydatetime() if column.dtype == store.TIME else column
    return list(np.where(column.isna(), None, np.asarray(values, object)))  # type: ignore[call-overload]


class PackList(Result):
    packs: list[dict[str, Any]]
    unreadable: dict[str, str]

    def sentences(self) -> list[str]:
        if not self.packs and not self.unreadable:
            return ["There are no packs yet. Make one with `brierlab pack import`."]
        return [f"{counted(len(self.packs), 'pack')}.", *self.unreadable.values()]

    def table(self) -> pd.DataFrame:
        rows = [
            {**pack, "hash": pack["hash"][:12], "forecasters": len(pack["forecasters"])}
            for pack in self.packs
        ]
        return pd.DataFrame(rows, columns=["name", *_FACTS])


def list_packs(*, workspace: WorkspaceLike = None) -> PackList:
    """Reads only manifests: a pack's data files are checked when it is opened."""
    home = open_workspace(workspace)
    packs, unreadable = [], {}
    for name in pack_names(home):
        try:
            manifest = store.read_manifest(home.packs / name)
        except InputError as error:
            unreadable[name] = str(error)
        else:
            packs.append({"name": name, **{fact: manifest[fact] for fact in _FACTS}})
    return PackList(packs, unreadable)
