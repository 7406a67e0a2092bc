"""The packs of a workspace."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from brierlab.core.display import Result, counted
from brierlab.packs.pack import pack_names
from brierlab.packs.store import read_manifest
from brierlab.workspace import WorkspaceLike, open_workspace
from brierlab_strategy.errors import InputError

_FACTS = ("hash", "snapshots", "events", "forecasters", "split_method", "simulated")


@dataclass(frozen=True, repr=False)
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
            manifest = read_manifest(home.packs / name)
        except InputError as error:
            unreadable[name] = str(error)
        else:
            packs.append({"name": name, **{fact: manifest[fact] for fact in _FACTS}})
    return PackList(packs, unreadable)
