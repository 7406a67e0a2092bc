"""What a run with a budget bought, in words."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from brierlab.core.display import counted, usd
from brierlab.research.budget import OVERRUN
from brierlab.search.racing import WON


def spending_sentences(manifest: Mapping[str, Any]) -> Iterator[str]:
    if "max_usd" not in manifest:
        return
    yield f"The run spent {usd(manifest['spent_usd'])} of its {usd(manifest['max_usd'])} budget."
    if manifest["spent_usd"] > manifest["max_usd"]:
        yield OVERRUN
    others = defaultdict(list)
    for entrant in manifest["race"]:
        if entrant["fate"] == WON:
            seen = counted(entrant["snapshots"], "opt snapshot")
            yield (
                f"{entrant['name']} won its race: on {seen} it added about "
                f"{usd(entrant['gain_usd'])} a snapshot to the price, and cost "
                f"{usd(entrant['cost_usd'])}."
            )
        else:
            needs = f" (needs {usd(entrant['needs_usd'])})" if entrant["needs_usd"] else ""
            others[entrant["fate"]].append(entrant["name"] + needs)
    for fate, names in others.items():
        yield f"{fate[0].upper()}{fate[1:]}: {', '.join(names)}."
    for finding in manifest["findings"]:
        gain, reason = finding["gain_usd"], finding["reason"]
        measured = "" if gain is None else f" ({usd(gain, True)} a snapshot on opt)"
        hypothesis = " ".join(finding["hypothesis"].split())
        yield f'Assessor: "{hypothesis}" is {finding["status"]}{measured}' + (
            f": {reason}." if reason else "."
        )
