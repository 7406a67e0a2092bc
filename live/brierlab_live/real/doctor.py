"""Whether real money is ready, and if not, why. It contacts only brokers that are switched on."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple

from brierlab.core.clock import Clock, wall_clock
from brierlab.core.display import Result, counted, usd
from brierlab.gates.halt import halt_file, is_halted
from brierlab.gates.real_money import gate_status
from brierlab.record.lineup import lineup
from brierlab.record.real_book import money, practice_problems, unknown_problem
from brierlab.workflows.validate import config_problems
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace
from brierlab_live.real.audit import audit_problems
from brierlab_live.real.broker import Broker, Stop, problem, whole_cents
from brierlab_live.real.config import BROKERS_BY_NAME, RealConfig, real_config, real_config_model
from brierlab_live.real.mech_client import Mech
from brierlab_live.real.mode import RealMode

State = Literal["ok", "off", "warn", "fail"]
CheckResult = tuple[State, str]


class Check(NamedTuple):
    name: str
    state: State
    detail: str


class Diagnosis(Result):
    """Something that is merely off is no failure, but real money is not ready without it.

    A warning stops nothing.
    """

    checks: tuple[Check, ...]

    @property
    def failed(self) -> bool:
        return any(check.state == "fail" for check in self.checks)

    @property
    def obstacle(self) -> str | None:
        """The first reason that nothing can be sent."""
        states = {check.name: check for check in self.checks}
        for check in self.checks:
            if check.state == "fail":
                return check.detail
        if states["switch"].state == "off":
            return states["switch"].detail
        spenders = [*BROKERS_BY_NAME, "mech"]
        if all(states[name].state == "off" for name in spenders):
            return "No broker is switched on in config/real.toml."
        return None

    def to_dict(self) -> dict[str, Any]:
        checks = [check._asdict() for check in self.checks]
        return {"ok": not self.failed, "ready": self.obstacle is None, "checks": checks}

    def sentences(self) -> list[str]:
        verdict = "Ready: under --real, paper bets in unlocked categories get real twins."
        if any(check.state == "warn" for check in self.checks):
            verdict = "Ready, but read the warning below."
        if self.obstacle:
            verdict = "Not ready for real money: nothing can be sent."
        rows = (f"  {c.state:<4}  {c.name:<10}  {c.detail}" for c in self.checks)
        return [verdict, *rows]


def doctor(*, clock: Clock = wall_clock, workspace: WorkspaceLike = None) -> Diagnosis:
    """Check all that real money needs. It sends no order and moves no funds."""
    return _diagnose(RealMode(open_workspace(workspace), clock), to_spend=False)


def require_doctor(real: RealMode) -> None:
    """Once a tick. What can change within one is checked again for each spend."""
    if not real.doctor_passed:
        if obstacle := _diagnose(real, to_spend=True).obstacle:
            raise Stop(f"live doctor does not pass: {obstacle}")
        real.doctor_passed = True


def _diagnose(real: RealMode, to_spend: bool) -> Diagnosis:
    local: dict[str, Callable[[Workspace], CheckResult]] = {
        "switch": _switch, "config": _config, "halt": _halt,
        "journal": lambda _: _journal(real, to_spend), "champion": _champion, "gate": _gate,
    }  # fmt: skip
    checks = {name: _run(name, check, real.workspace) for name, check in local.items()}
    switched_on = checks["switch"].state == "ok"
    accounts = Check("accounts", "off", "Not compared, until the switch and the journal pass.")
    brokers = list(_brokers(real.workspace, switched_on, thorough=not to_spend))
    if switched_on and checks["journal"].state == "ok":
        accounts = _run("accounts", _accounts, real, to_spend)
    return Diagnosis((*checks.values(), *brokers, accounts))


def _run(name: str, check: Callable[..., CheckResult], *arguments: Any) -> Check:
    try:
        return Check(name, *check(*arguments))
    except Exception as error:  # a check that cannot run has failed
        return Check(name, "fail", problem(error))


def _switch(workspace: Workspace) -> CheckResult:
    if not (workspace.root / "config" / "real.toml").exists():
        return "off", "config/real.toml is missing. `brierlab init` writes it, switched off."
    config = real_config(workspace)
    if not config.enabled:
        return "off", "enabled = false in config/real.toml."
    caps = f"{usd(config.max_bet_usd)} a bet, {usd(config.max_daily_usd)} a day"
    return "ok", f"On, at {caps} and {config.max_open} open."


def _config(workspace: Workspace) -> CheckResult:
    problems = config_problems(workspace)
    return ("fail", next(iter(problems.values()))) if problems else ("ok", "Every file is valid.")


def _halt(workspace: Workspace) -> CheckResult:
    if is_halted(workspace):
        return "fail", f"{halt_file(workspace)} exists. Lift it with: brierlab live resume"
    return "ok", "Not halted."


def _journal(real: RealMode, to_spend: bool) -> CheckResult:
    # The gate and the book check each line that a spend relies on, without reading all again.
    for stream in ("lab",) if to_spend else ("lab", "real"):
        real.workspace.journal(stream).verify()
    with real.locked() as book:
        if why := unknown_problem(book):
            return "fail", why
    return "ok", "The lab and real streams are intact, and no real result is unknown."


def _accounts(real: RealMode, to_spend: bool) -> CheckResult:
    if problems := audit_problems(real, record=to_spend):
        return "fail", " ".join(problems)
    with real.locked() as book:
        stuck = [wallet.sentence() for wallet in book.wallets.values() if wallet.stuck]
        if warnings := [*stuck, *practice_problems(book)]:
            return "warn", " ".join(warnings)
    return "ok", "The journal accounts for all that the brokers show."


def _champion(workspace: Workspace) -> CheckResult:
    champion = lineup(workspace).champion
    if champion is None:
        return "off", "No genome is promoted. Run: brierlab promote GENOME"
    return "ok", f"{champion.name} (id {champion.id})."


def _gate(workspace: Workspace) -> CheckResult:
    champion = lineup(workspace).champion
    standings = gate_status(champion.id, workspace=workspace).standings if champion else ()
    unlocked = [f"{one.venue} {one.category}" for one in standings if one.state == "unlocked"]
    if not unlocked:
        return "off", "No category has earned real money on paper. See: brierlab live status"
    return "ok", f"{counted(len(unlocked), 'record')} unlocked: {', '.join(unlocked)}."


def _short_of_cash(broker: Broker, config: RealConfig) -> str | None:
    """Each stake comes out of the cash that the next one is measured against."""
    cash, share, least = broker.cash_usd(), config.max_bankroll_share, broker.smallest_stake_usd
    if not share or whole_cents(share * (cash - least)) >= least:
        return None
    enough = least / share + config.max_open * max(config.max_bet_usd, least)
    return (
        f"That allows {'only one' if whole_cents(share * cash) >= least else 'no'} order: under "
        f"max_bankroll_share, a stake of {money(broker.venue, least)} needs "
        f"{money(broker.venue, least / share)} in cash. To fill max_open, keep over "
        f"{money(broker.venue, enough)} there."
    )


def _brokers(workspace: Workspace, switched_on: bool, thorough: bool) -> Iterator[Check]:
    try:
        config = real_config(workspace)
    except ValueError, OSError:  # the switch's check has said why
        config = real_config_model()()

    def contact(name: str, why_off: str | None, health: Callable[[], CheckResult]) -> Check:
        if why_off or not switched_on:
            return Check(name, "off", f"Not contacted: {why_off or 'the switch is off'}.")
        return _run(name, health)

    def broker_health(kind: type[Broker]) -> CheckResult:
        broker = kind(workspace, config.of(kind))
        health = broker.health()
        largest = min(config.max_bet_usd, config.max_event_usd, config.max_daily_usd)
        found = (_short_of_cash(broker, config), broker.checkup(largest)) if thorough else ()
        warning = " ".join(filter(None, found))
        return ("warn", f"{health} {warning}") if warning else ("ok", health)

    def mech_price() -> CheckResult:
        price_usd, _ = Mech(workspace, config).price()
        return "ok", f"It charges {usd(price_usd)} a request."

    for name, kind in BROKERS_BY_NAME.items():
        yield contact(name, config.of(kind).why_off(), partial(broker_health, kind))
    yield contact("mech", None if config.mech.enabled else "mech.enabled is false", mech_price)
