"""Getting a message or a ping out within a deadline, with no URL ever stored or shown."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, Literal, NamedTuple

from brierlab.core.secrets import environment_without_secrets, keep_secret, storable
from brierlab_live.alerts import courier
from brierlab_strategy.errors import needs_extra

ALERT_URLS, HEARTBEAT_URL = "BRIERLAB_ALERT_URLS", "BRIERLAB_HEARTBEAT_URL"
NO_EXTRA = needs_extra(f"Sending alerts to {ALERT_URLS}", "alerts")
DEADLINE_SECONDS = 20.0
# Discord refuses a message of over 2,000 characters.
LONGEST_ALERT, LONGEST_MESSAGE = 900, 1800
Level = Literal["info", "success", "warning", "failure"]
_LEVELS = ("info", "success", "warning", "failure")
# Chat services act on mentions, tags and links even in plain text.
_INERT = str.maketrans("@<>[]", "＠‹›()")  # noqa: RUF001

keep_secret(ALERT_URLS)
keep_secret(HEARTBEAT_URL)


@dataclass
class Alert:
    """``sent_to`` has the places, in the list of URLs, of those that have taken it."""

    title: str
    text: str
    level: Level = "info"
    sent_to: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        text = self.text
        for url in alert_urls():
            text = text.replace(url, "[secret]")
        shown = (own for own in storable(text) if own.isprintable() or own == "\n")
        self.text = "".join(shown).translate(_INERT)[:LONGEST_ALERT]


class Delivery(NamedTuple):
    """How many messages were ``taken``, and what kept back the rest."""

    taken: int
    problem: str | None


def alert_urls() -> list[str]:
    return [url for word in os.environ.get(ALERT_URLS, "").split() if (url := word.strip(","))]


def has_apprise() -> bool:
    return find_spec("apprise") is not None


def send(place: int, url: str, alerts: Sequence[Alert], sender: str) -> str | None:
    """Send, in few messages, those that this URL has not had. Returns the problem, if any."""
    batches: list[list[Alert]] = []
    for alert in (alert for alert in alerts if place not in alert.sent_to):
        if not batches or len(_body([*batches[-1], alert])) > LONGEST_MESSAGE:
            batches.append([])
        batches[-1].append(alert)
    if not batches:
        return None
    taken, problem = _run({"url": url, "messages": [_message(own, sender) for own in batches]})
    for alert in (alert for batch in batches[:taken] for alert in batch):
        alert.sent_to.append(place)
    return problem and f"URL {place + 1} in {ALERT_URLS} {problem}."


def ping() -> str | None:
    """Ping the heartbeat's URL, if there is one. Returns the problem, if any."""
    url = os.environ.get(HEARTBEAT_URL, "").strip()
    problem = _run({"url": url}).problem if url else None
    return problem and f"The URL in {HEARTBEAT_URL} {problem}."


def _body(alerts: Sequence[Alert]) -> str:
    return "\n\n".join(alert.text for alert in alerts)


def _message(alerts: Sequence[Alert], sender: str) -> dict[str, str]:
    titles = ", ".join(dict.fromkeys(alert.title for alert in alerts))
    level = max((alert.level for alert in alerts), key=_LEVELS.index)
    return {"title": f"brierlab {sender}: {titles}", "body": _body(alerts), "notify_type": level}


def _run(job: dict[str, Any]) -> Delivery:
    command = [sys.executable, "-P", courier.__file__]
    try:
        done = subprocess.run(
            command, input=json.dumps(job).encode(), capture_output=True, timeout=DEADLINE_SECONDS,
            env=environment_without_secrets(),
        )  # fmt: skip
    except subprocess.TimeoutExpired as late:
        problem = f"did not answer within {DEADLINE_SECONDS:g} seconds"
        return Delivery(len((late.stdout or b"").split()), problem)
    except OSError as error:
        return Delivery(0, f"could not be tried ({error.strerror})")
    problems = {0: None, courier.BAD_URL: "is not valid"}
    problem_or_none = problems.get(done.returncode, "could not be reached, or refused")
    return Delivery(len(done.stdout.split()), problem_or_none)
