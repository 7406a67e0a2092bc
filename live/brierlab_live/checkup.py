"""`live doctor`. With ``--venues``, a read-only check that the venues behave as assumed."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote, urlsplit

lazy import httpx2

from brierlab.core.clock import Clock, wall_clock
from brierlab.core.display import Result, counted
from brierlab.core.files import write_text
from brierlab.core.http import replies
from brierlab.core.secrets import error_text, keep_secret_value, storable, without_secrets
from brierlab.core.version import __version__
from brierlab.venues.client import Client
from brierlab.venues.registry import VENUES, open_venue
from brierlab.workspace import WorkspaceLike, open_workspace
from brierlab_live.alerts.outbox import AlertCheck, check_alerts
from brierlab_live.real.doctor import Diagnosis
from brierlab_live.real.doctor import doctor as real_money_doctor
from brierlab_live.real.mode import RealMode
from brierlab_live.real.rehearsal import Rehearsal, rehearsal
from brierlab_live.venue_checks.common import COMMON
from brierlab_live.venue_checks.contact import Broken, Contact, Unchecked
from brierlab_live.venue_checks.particular import OWN
from brierlab_strategy.errors import InputError

REPORT = "venue-check.json"
# What the report keeps of each reply.
KEPT_ITEMS, KEPT_CHARACTERS, KEPT_DEPTH = 20, 2000, 12
KEPT_HEADERS = ("date", "age", "content-type", "retry-after")


class Finding(NamedTuple):
    """``breaks`` says what a failure would do to a tick or a harvest."""

    venue: str
    name: str
    state: Literal["ok", "fail", "skip"]
    detail: str
    breaks: str = ""


class VenueDiagnosis(Result):
    """An assumption that had nothing to be tried on is skipped, which is no failure."""

    checks: tuple[Finding, ...]
    report: Path

    @property
    def failed(self) -> bool:
        return any(check.state == "fail" for check in self.checks)

    def to_dict(self) -> dict[str, Any]:
        checks = [check._asdict() for check in self.checks]
        return {"ok": not self.failed, "checks": checks, "report": str(self.report)}

    def sentences(self) -> list[str]:
        failures = [f"{one.venue} {one.name}" for one in self.checks if one.state == "fail"]
        skipped = sum(one.state == "skip" for one in self.checks)
        verdict = "The venues behave as brierlab assumes."
        if failures:
            verdict = f"{counted(len(failures), 'check')} failed: {', '.join(failures)}."
        lines = [verdict + f" {counted(skipped, 'check')} could not be made." * bool(skipped)]
        for one in self.checks:
            lines.append(f"  {one.state:<4}  {one.venue:<10}  {one.name:<10}  {one.detail}")
            lines += [f"{'':32}{one.breaks}"] * bool(one.breaks)
        return [*lines, f"The replies are in {self.report}, without secrets, for a bug report."]


def doctor(
    venues: bool = False,
    alerts: bool = False,
    rehearse: str | None = None,
    *,
    clock: Clock = wall_clock,
    workspace: WorkspaceLike = None,
) -> Diagnosis | VenueDiagnosis | AlertCheck | Rehearsal:
    """Check all that real money needs; or with ``venues``, that the venues behave as assumed.

    The venue check reads a few open and resolved markets from each venue, contacts no broker and
    saves the replies as ``venue-check.json``. Neither check sends an order or moves funds.
    With ``alerts``, it sends a test alert and pings the heartbeat instead.

    With ``rehearse``, a market as VENUE:ID, it previews the order that the broker would send
    there. On a practice account, and on no other, it also buys the least it can and sells it.
    """
    if alerts + venues + (rehearse is not None) > 1:
        raise InputError("Give only one of --venues, --alerts and --rehearse.")
    if rehearse is not None:
        return rehearsal(RealMode(open_workspace(workspace), clock), rehearse)
    if alerts:
        return check_alerts(workspace=workspace)
    if not venues:
        return real_money_doctor(clock=clock, workspace=workspace)
    home = open_workspace(workspace)
    findings: list[Finding] = []
    evidence = {}
    for client in [open_venue(home, name) for name in VENUES]:
        _keep_passwords_secret(client)
        contact = Contact(client, clock)
        with replies() as heard:
            findings += _examine(contact)
        evidence[client.name] = {
            "unreadable_rows": [_trimmed(row) for row in contact.unreadable[:KEPT_ITEMS]],
            "replies": [_kept(reply) for reply in heard],
        }
    checks = [finding._asdict() for finding in findings]
    report = {"version": __version__, "at": clock().isoformat(), "checks": checks, **evidence}
    write_text(home.root / REPORT, without_secrets(json.dumps(report, indent=1)))
    return VenueDiagnosis(tuple(findings), home.root / REPORT)


def _examine(contact: Contact) -> Iterator[Finding]:
    venue = contact.client.name
    for assumption in (*COMMON, *OWN.get(venue, ())):
        try:
            yield Finding(venue, assumption.name, "ok", assumption.check(contact))
        except Unchecked as reason:
            yield Finding(venue, assumption.name, "skip", str(reason))
        except Exception as error:  # A check that cannot run has failed.
            said = str(error) if isinstance(error, Broken) else error_text(error)
            said = without_secrets(said)[:500]
            yield Finding(venue, assumption.name, "fail", said, assumption.breaks)
            if assumption is COMMON[0]:
                return


def _kept(reply: httpx2.Response) -> dict[str, Any]:
    text = storable(reply.text)
    try:
        body = json.loads(text)
    except ValueError, RecursionError:
        body = text
    url = reply.request.url
    asked = unquote(url.raw_path.decode())
    return {
        "request": f"{reply.request.method} {url.host} {asked[:KEPT_CHARACTERS]}",
        "status": reply.status_code,
        "headers": {name: reply.headers[name] for name in KEPT_HEADERS if name in reply.headers},
        "body": _trimmed(body),
    }


def _keep_passwords_secret(client: Client) -> None:
    """A base URL may hold a proxy's password, which a reply may echo."""
    for url in client.settings.of(client.name).model_dump().values():
        if isinstance(url, str) and (password := urlsplit(url).password):
            keep_secret_value(unquote(password))


def _trimmed(value: Any, depth: int = 0) -> Any:
    if isinstance(value, list | dict) and depth >= KEPT_DEPTH:
        return "..."
    if isinstance(value, dict):
        return {key: _trimmed(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        rest = [f"and {len(value) - KEPT_ITEMS:,} more"] * (len(value) > KEPT_ITEMS)
        return [_trimmed(item, depth + 1) for item in value[:KEPT_ITEMS]] + rest
    return value[:KEPT_CHARACTERS] if isinstance(value, str) else value
