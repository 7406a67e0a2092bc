from datetime import UTC, datetime, timedelta

import pytest

import brierlab
from brierlab_strategy import decide
from brierlab_strategy.errors import InputError
from brierlab_strategy.genome import Genes, Rung, raw
from brierlab_strategy.limits import Limits
from brierlab_strategy.records import Answer, Quote, Snapshot

NOW = datetime(2026, 8, 1, tzinfo=UTC)


def written(workspace, text):
    path = workspace.root / "mine.toml"
    path.write_text(text)
    return brierlab.load_genome(path).genome


def test_a_category_inherits_the_genes_it_does_not_set(workspace):
    genome = written(workspace, "[default]\nkelly = 0.5\n[categories.sports]\nmin_edge = 0.1")
    assert (genome.genes("sports").kelly, genome.genes("sports").min_edge) == (0.5, 0.1)
    assert genome.genes("crypto").min_edge == 0.04


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[default]\nkely = 0.5", r"mine.toml: default.kely: unknown key.*Did you mean 'kelly'"),
        ("[categories.sports]\nmin_edge = 4", r"categories.sports.min_edge: .*\(got 4\)"),
        ("[default]\nkelly = nan", "default.kelly"),
        ("max_bet_usd = 500", "max_bet_usd: unknown key"),
        ("format = 2", "Upgrade brierlab"),
        ("[default", "not valid TOML"),
    ],
)
def test_a_bad_genome_names_the_place(workspace, text, message):
    with pytest.raises(brierlab.InputError, match=message):
        written(workspace, text)


def test_an_edited_file_becomes_a_child_and_is_never_overwritten(workspace):
    genome = raw("f").with_genes({"sports.bias": 0.1, "weight": 0.3})
    saved = brierlab.save_genome(genome, workspace=workspace)
    assert brierlab.load_genome(saved.path).genome == genome
    saved.path.write_text(saved.path.read_text().replace("kelly = 0.25", "kelly = 0.5"))
    edited = brierlab.load_genome(saved.path)
    assert edited.id != genome.id == edited.genome.parent
    again = brierlab.save_genome(genome, workspace=workspace)
    assert [brierlab.load_genome(each.path).id for each in (saved, again)] == [edited.id, genome.id]


def snapshot(price=0.5, **fields):
    quote = Quote(price, price - 0.01, price + 0.01, fields.pop("depth", None))
    return Snapshot("venue", "m", NOW, quote, 0.0, "event", **fields)


LADDER = Genes(
    cost_multiple=1,
    ladder=(Rung(forecaster="a"), Rung(forecaster="b", escalate_gap=0.1, mean_cost_usd=0.2)),
)


@pytest.mark.parametrize(
    ("first", "needs"),
    [(Answer(0.55), None), (Answer(0.6), "b"), (Answer(0.55, closer_look=True), "b")],
)
def test_the_next_rung_is_bought_on_disagreement_or_request(first, needs):
    assert decide.forecast(LADDER, snapshot(), {"a": first}, Limits()).needs == needs


def test_kappa_declines_a_rung_before_it_is_paid_for():
    dear = LADDER.model_copy(update={"cost_multiple": 50})
    forecast = decide.forecast(dear, snapshot(), {"a": Answer(0.6, 0.01)}, Limits())
    assert (forecast.needs, forecast.research_usd) == (None, 0.01)


@pytest.mark.parametrize(
    ("fields", "stake", "bound"),
    [
        ({}, 10, "max_bet_usd"),
        ({"depth": 3.456}, 3.45, "depth"),
        ({"depth": 0.99}, 0, "depth"),
        ({"deadline": NOW + timedelta(minutes=19)}, 0, "no_edge"),
        ({"deadline": NOW + timedelta(days=7), "starts_at": NOW}, 0, "no_edge"),
    ],
)
def test_what_bounds_a_stake(fields, stake, bound):
    offer = decide.offer(Genes(), snapshot(**fields), 0.8, Limits())
    bet = decide.size(Genes(), offer, decide.Exposure(1000), Limits())
    assert (bet.stake_usd, bet.bound) == (stake, bound)


def test_a_gene_may_be_named_with_the_tables_of_its_file():
    plain = raw("a").with_genes({"sports.slope": 0.3, "slope": 0.1, "weight": 0.2})
    spelled = {"categories.sports.stat.slope": 0.3, "stat.slope": 0.1, "ladder.weight": 0.2}
    assert raw("a").with_genes(spelled) == plain
    assert (plain.default.stat.slope, plain.genes("sports").stat.slope) == (0.1, 0.3)
    assert list(plain.categories) == ["sports"]
    with pytest.raises(InputError, match="Write kelly for every category"):
        raw("a").with_genes({"default.kelly": 0.1})
