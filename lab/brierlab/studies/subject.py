"""One genome on one split, for studies that look at it in detail."""

from dataclasses import dataclass

from brierlab.gates.looks import SEALED_SPLITS, UNSEALED, unseal
from brierlab.genomes import GenomeLike, load_genome
from brierlab.packs.pack import Pack, PackLike, load_pack
from brierlab.prepare import on_pack
from brierlab.replay.engine import Ledger
from brierlab.studies.wording import unpriced_notes
from brierlab.workspace import Workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.genome import Genome
from brierlab_strategy.limits import Limits


@dataclass(frozen=True)
class Subject:
    """``ledger`` is the one that ``backtest`` scores."""

    name: str
    genome: Genome
    pack: Pack
    split: str
    limits: Limits
    ledger: Ledger

    @property
    def label(self) -> str:
        return f"{self.name} on {self.pack.label}, split {self.split}"

    def header(self) -> dict[str, object]:
        return {
            "genome": self.genome.id,
            "pack": self.pack.name,
            "simulated": self.pack.simulated,
            "split": self.split,
        }

    def notes(self) -> list[str]:
        unsealed = [UNSEALED] * (self.split in SEALED_SPLITS)
        return unpriced_notes(self.ledger.unpriced.sum()) + unsealed


def require_consent(split: str, consent: bool) -> None:
    if split in SEALED_SPLITS and not consent:
        raise InputError(
            "That would show transfer in detail, which unseals its events: no verdict on them "
            "could say beats_market again. To accept that, add --unseal (in Python, unseal=True)."
        )


def open_subject(
    workspace: Workspace, genome: GenomeLike, pack: PackLike, split: str, consent: bool, study: str
) -> Subject:
    named, pack = load_genome(genome, workspace=workspace), load_pack(pack, workspace=workspace)
    require_consent(split, consent)
    ready, limits = on_pack(workspace, pack, named.genome), workspace.limits()
    ledger = ready.replay(ready.scored_frame(split), limits)
    if split in SEALED_SPLITS:
        unseal(workspace, pack, f"{study} of {named.name}")
    return Subject(named.name, ready.genome, pack, split, limits, ledger)
