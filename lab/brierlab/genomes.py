"""Genome files, and the other ways to name a genome."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import field
from pathlib import Path
from typing import Any

import tomli_w

from brierlab.core.display import Result, data_frame
from brierlab.core.files import read_toml, write_text
from brierlab.packs.taxonomy import UNLABELLED, load_taxonomy, plain_label
from brierlab.workspace import Workspace, WorkspaceLike, check_name, open_workspace
from brierlab_strategy.errors import InputError, check_format, did_you_mean
from brierlab_strategy.genome import MARKET, OPTIONAL_GENES, Genes, Genome, Stat, raw, split_gene
from brierlab_strategy.schema import parse

FORMAT = 1


class NamedGenome(Result):
    """A genome with the name it was asked for by, and its file and workspace if it has them."""

    name: str
    genome: Genome
    path: Path | None = None
    workspace: Workspace | None = field(default=None, compare=False)

    @property
    def id(self) -> str:
        return self.genome.id

    def with_genes(
        self, values: Mapping[str, float | None] | None = None, **genes: float | None
    ) -> NamedGenome:
        """A child with genes set, as in ``with_genes({"sports.min_edge": 0.1}, kelly=0.5)``.

        A category must be in the genome, the taxonomy or one of the workspace's packs.
        None switches off an exit, a price band or a horizon.
        """
        changes = {plain_label(name): v for name, v in {**(values or {}), **genes}.items()}
        workspace = self.workspace or _workspace_of(self.path)
        check_categories(changes, self.genome, _categories(workspace), "This workspace")
        child = self.genome.with_genes(changes)
        return NamedGenome(child.id, child, workspace=workspace)

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "id": self.id, "path": self.path, **self.genome.model_dump()}

    def sentences(self) -> list[str]:
        parent = f", a child of {self.genome.parent}" if self.genome.parent else ""
        return [
            f"Genome {self.name} (id {self.id}{parent}). {self.genome.note}".strip(),
            *self.position_rules(),
        ]

    def position_rules(self) -> list[str]:
        """A sentence for each set of genes with an exit, a price band or a horizon."""
        default = "By default" if self.genome.categories else "In every category"
        tables = {f"In {name}": genes for name, genes in self.genome.categories.items()}
        return [
            f"{where}, it {position_text(genes) or 'has no exit, price band or horizon'}."
            for where, genes in {default: self.genome.default, **tables}.items()
            if genes.trades and (position_text(genes) or position_text(self.genome.default))
        ]

    def table(self) -> Any:
        tables = {"(default)": self.genome.default, **self.genome.categories}
        numbers = {"min_edge", "kelly", "cost_multiple", *OPTIONAL_GENES}
        return data_frame(
            {"category": name, "ladder": ladder_text(genes), **genes.model_dump(include=numbers)}
            for name, genes in tables.items()
        )


type GenomeLike = NamedGenome | Genome | str | os.PathLike[str]


def check_categories(
    genes: Iterable[str], genome: Genome, known: Iterable[str], place: str
) -> None:
    """Refuse a gene of a category that is neither the genome's nor ``known``: it would never apply.

    ``known`` is read only as far as is needed.
    """
    missing = {category for gene in genes if (category := split_gene(gene)[0])}
    seen, rest = set(genome.categories), iter(known)
    while unknown := missing - seen:
        if (category := next(rest, None)) is None:
            raise InputError(
                f"{place} has no category {min(unknown)!r}.{did_you_mean(min(unknown), seen)} "
                f"The categories are {', '.join(sorted(seen))}."
            )
        seen.add(category)


def _categories(workspace: Workspace) -> Iterator[str]:
    taxonomy = load_taxonomy(workspace)
    yield UNLABELLED
    yield from map(plain_label, taxonomy.categories | taxonomy.keywords | taxonomy.weak_keywords)
    # Deferred, so that commands which only read a genome start without pandas.
    from brierlab.packs.pack import load_pack, pack_names

    for name in pack_names(workspace):
        with suppress(InputError):  # a damaged pack is reported by whatever uses it
            yield from load_pack(name, workspace=workspace).columns("category")["category"].unique()


def _workspace_of(path: Path | None) -> Workspace:
    """The workspace whose ``genomes/`` holds the file; else the default one."""
    if path and (around := Workspace(path.parent.parent)).genomes == path.parent:
        return around
    return open_workspace()


def ladder_text(genes: Genes) -> str:
    stat = ["stat"] if genes.stat != Stat() else []
    return " > ".join([*stat, *(rung.forecaster for rung in genes.ladder)]) or "price only"


def position_text(genes: Genes) -> str:
    """The exit, price band and horizon in words, to follow "it"; empty if none is set."""
    where, scope, said = [], genes.scope(), []
    if scope.min_price > 0 or scope.max_price < 1:
        where.append(f"at {scope.min_price * 100:.3g}¢ to {scope.max_price * 100:.3g}¢")
    if genes.max_days is not None:
        where.append(f"within {genes.max_days:g} day{'s' * (genes.max_days != 1)} of the deadline")
    if where:
        said.append(f"buys only {' and '.join(where)}")
    if (edge := genes.exit_edge) is not None:
        gap = f"{abs(edge) * 100:.3g}¢"
        price = f"{gap} or more over" if edge > 0 else f"within {gap} of" if edge else "at least"
        said.append(f"sells once the bid, after the fee, is {price} its forecast")
    return ", and ".join(said)


def load_genome(genome: GenomeLike, *, workspace: WorkspaceLike = None) -> NamedGenome:
    """Open a file, a name or id under ``genomes/``, ``market`` or ``raw:FORECASTER``."""
    if isinstance(genome, NamedGenome):
        return genome
    home = open_workspace(workspace)
    if isinstance(genome, Genome):
        return NamedGenome(genome.id, genome, workspace=home)
    name = os.fspath(genome)
    if name == "market":
        return NamedGenome(name, MARKET, workspace=home)
    if name.startswith("raw:") and name != "raw:":
        return NamedGenome(name, raw(name.removeprefix("raw:")), workspace=home)
    path = _find(home, name)
    return NamedGenome(path.stem, parse_genome(read_toml(path), str(path)), path, home)


def _find(workspace: Workspace, name: str) -> Path:
    folder = workspace.genomes
    for path in (folder / f"{name}.toml", Path(name), workspace.root / name, folder / name):
        if path.is_file():
            return path.resolve()
    known = [path.stem for path in folder.glob("*.toml")]
    raise InputError(
        f"No genome {name!r}.{did_you_mean(name, known)} "
        f"Give a file, a name under {folder}, market or raw:FORECASTER."
    )


def parse_genome(data: dict[str, Any], place: str) -> Genome:
    """A file edited since its id was written becomes a child of that id."""
    if not data:
        raise InputError(f"{place}: holds no genes. Restore it, or use `market` to take the price.")
    fields = dict(data)
    check_format(fields.pop("format", FORMAT), FORMAT, place)
    stored_id = fields.pop("id", None)
    if isinstance(written := fields.get("categories"), dict):
        # A pack's categories are lower case, so [categories.Sports] would never apply.
        fields["categories"] = {plain_label(name): genes for name, genes in written.items()}
        if len(fields["categories"]) < len(written):
            raise InputError(f"{place}: categories: two differ only in case. Merge their tables.")
    genome = parse(Genome, fields, place)
    if stored_id not in (None, genome.id):
        return parse(Genome, {**fields, "parent": stored_id}, place)
    return genome


def genome_text(genome: Genome) -> str:
    data = genome.model_dump(mode="json", exclude_none=True)
    data["categories"] = dict(sorted(data["categories"].items()))
    if genome.default.stat == Stat():
        for genes in (data["default"], *data["categories"].values()):
            if not any(genes["stat"].values()):
                del genes["stat"]
    return tomli_w.dumps(
        {"format": FORMAT, "id": genome.id, **{k: v for k, v in data.items() if v}}
    )


def save_genome(
    genome: GenomeLike, name: str | None = None, *, workspace: WorkspaceLike = None
) -> NamedGenome:
    """Write ``genomes/NAME.toml``, named by its id unless told. Never replaces another genome."""
    workspace = open_workspace(workspace)
    loaded = load_genome(genome, workspace=workspace).genome
    name = check_name(name or loaded.id, "genome")
    if name == "market":
        raise InputError("The name 'market' is built in. Choose another.")
    path = workspace.genomes / f"{name}.toml"
    if not path.exists():
        write_text(path, genome_text(loaded))
    elif load_genome(path).id != loaded.id:
        if name != loaded.id:
            raise InputError(f"{path} already holds a different genome. Choose another name.")
        # The user edited this file in place; their edit stays.
        copies = (path.with_stem(f"{name}-{copy}") for copy in itertools.count(2))
        path = next(own for own in copies if not own.exists() or load_genome(own).id == loaded.id)
        return save_genome(loaded, path.stem, workspace=workspace)
    return NamedGenome(name, loaded, path, workspace)
