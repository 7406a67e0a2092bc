"""A race and the assessor on a Chat Completions server."""

import pytest
import tomli_w

from brierlab.core.files import write_text
from support.models import ChatServer, asks_for, completes, section
from support.research import configure


@pytest.mark.slow
def test_a_race_and_the_assessor_run_on_it_and_a_cut_off_recipe_is_dropped(lab):
    def respond(body):
        if asks_for(body) == ["proposals"]:
            return {
                "proposals": [
                    {"hypothesis": "Bet less.", "genes": [{"name": "kelly", "value": 0.1}]}
                ]
            }
        if body["model"] == "dull":
            return completes("", "length")
        return {"probability": lab.forecast(section(body)["question"], 0.3)}

    lab.pack(table=lab.table.head(160))
    dates = "[models]\nsharp.trained_through = 2020-01-01\ndull.trained_through = 2020-01-01"
    write_text(lab.workspace.root / "config/cutoffs.toml", dates)
    with ChatServer(respond) as chat:
        configure(lab.workspace, concurrency=2, recipes={"judge": chat.recipe(max_tokens=900)})
        grid = [chat.recipe(model=["sharp", "dull"], max_tokens=300)]
        search = {"racing": {"grid": grid}, "assessor": {"recipe": "judge"}}
        write_text(lab.workspace.root / "config/search.toml", tomli_w.dumps(search))
        run = lab.optimize(max_usd=1, assess=True)
    models = [body["model"] for body in chat.requests]
    assert models.count("dull") <= 10 and models.count("sharp") > 20
    assert run.findings.hypothesis.tolist() == ["Bet less."] and not lab.server.requests
