"""The names that the manual shows, and the commands that lead to them."""

import inspect
import pkgutil
import re

import pytest
from typer.main import get_command

import brierlab
from brierlab.cli.main import app
from brierlab.workspace import bundled
from brierlab_live.cli import app as live_app

PAGES = [bundled() / "README.md", *bundled().glob("docs/*.md"), *bundled().glob("config/*.toml")]
MANUAL = "\n".join(path.read_text() for path in PAGES)


def test_every_name_in_the_manual_is_there():
    dotted = re.findall(r"(?<![\w/.])brierlab(?:_live|_strategy)?(?:[.:]\w+)+", MANUAL)
    for module, names in re.findall(r"^from (brierlab\S*) import (.+)", MANUAL, re.M):
        dotted += (f"{module}:{name}" for name in names.split(", "))
    names = set(dotted) - {"brierlab.service", "brierlab.env"}  # these two are files
    assert {"brierlab.live.tick", "brierlab.venues.odds:forecast"} <= names
    for name in names:
        pkgutil.resolve_name(name)


def commands(group):
    for command in group.commands.values():
        yield from commands(command) if hasattr(command, "commands") else [command]


@pytest.mark.parametrize(("group", "api"), [(app, brierlab), (live_app, brierlab.live)])
def test_a_command_and_its_python_twin_have_the_same_options_and_defaults(group, api):
    twins = 0
    for command in commands(get_command(group)):
        run = command.callback.__wrapped__
        passed_on = inspect.getclosurevars(inspect.getclosurevars(run).nonlocals["call"]).nonlocals
        if passed_on.get("api") is not api:
            continue
        declared, twins = passed_on["declared"], twins + 1
        function = inspect.signature(getattr(api, passed_on["calls"] or declared.__name__))
        options = inspect.signature(declared).parameters
        function.bind(workspace=None, **options)
        for name in options.keys() & function.parameters.keys():
            ours, theirs = options[name].default, function.parameters[name].default
            if ours is not inspect.Parameter.empty:
                assert str(ours).strip("[]") == str(theirs), (command.name, name)
    assert twins >= 10
