"""Real Apprise, and the heartbeat, against a server on loopback."""

import threading
from datetime import timedelta

import pytest

import brierlab
from brierlab.record.failures import note_unfinished
from brierlab_live.alerts import courier, delivery
from brierlab_live.alerts.delivery import ALERT_URLS, HEARTBEAT_URL
from brierlab_live.alerts.outbox import announce, check_alerts
from support.brokers import KEY
from support.pages import Paper
from support.paper_loop import VENUES, ladder
from support.real_trader import RealTrader, write_record
from support.venues import FakeVenues, Reply

pytest.importorskip("apprise")
SECRET = "simulated-webhook-token"


class Inbox:
    def __init__(self, server):
        self.server, self.refusing, self.taken = server, set(), []
        server.route("POST", r"/(\w+)/.*", self.take)
        server.route("GET", "/beat/.*", lambda request: {})

    def url(self, box="a"):
        return self.server.url(f"{box}/{SECRET}").replace("http", "json")

    def take(self, request):
        if request.groups[0] in self.refusing:
            return Reply(500, {})
        self.taken.append((request.groups[0], request.json))
        return {}

    def new(self, box="a"):
        """What has come since the last look, as one text."""
        own = [message for name, message in self.taken if name == box]
        self.taken = [pair for pair in self.taken if pair[0] != box]
        return "\n".join(f"{message['title']}\n{message['message']}" for message in own)

    def beats(self):
        return sum(request.path.startswith("/beat/") for request in self.server.requests)


def in_process(job):
    taken = []
    code = courier.deliver(job, taken.append)
    return delivery.Delivery(len(taken), "failed" if code else None)


@pytest.fixture
def inbox(monkeypatch, request):
    """The courier's own process takes half a second to start, so few tests wait for it."""
    if "own_process" not in request.fixturenames:
        monkeypatch.setattr(delivery, "_run", in_process)
    with FakeVenues() as server:
        inbox = Inbox(server)
        monkeypatch.setenv(ALERT_URLS, inbox.url())
        yield inbox


@pytest.fixture
def own_process():
    """Ask for this to have `inbox` leave the courier as it is."""


def once(loop, hours=1.0):
    loop.venues.now += timedelta(hours=hours)
    return brierlab.live.run(once=True, clock=loop.venues.clock, workspace=loop.workspace)


def stored(workspace):
    return b"".join(path.read_bytes() for path in workspace.root.rglob("*") if path.is_file())


def test_a_blip_pages_nobody_and_a_fault_pages_once(loop, venues, inbox, monkeypatch):
    monkeypatch.setenv(HEARTBEAT_URL, inbox.server.url(f"beat/{SECRET}"))
    venues.add()

    def after(*downs):
        for down in downs:
            venues.down = set(VENUES * down)
            loop.tick()
        return inbox.new()

    assert "Alerts are on" in after(0)
    assert after(1, 0, 0) == "" and inbox.beats() == 3
    assert after(1, 1, 1).count("Stopped. No venue can be read") == 1 and inbox.beats() == 3
    assert after(0, 1, 0) == ""
    assert "recovered" in after(0)
    loop.tick(mode="early")
    assert inbox.beats() == 6 and SECRET.encode() not in stored(loop.workspace)


def test_history_is_not_news_but_changes_are(loop, venues, inbox):
    venues.add()
    loop.promote(ladder("hint"))
    loop.tick()
    assert "Promoted" not in inbox.new()
    loop.promote(ladder("hint", min_edge=0.2))
    brierlab.rollback(workspace=loop.workspace)
    brierlab.live.halt(workspace=loop.workspace)
    once(loop), once(loop)
    text = inbox.new()
    assert [text.count(word) for word in ("Promoted", "Rolled back", "Halted.")] == [1, 1, 1]
    brierlab.live.resume(workspace=loop.workspace)
    once(loop)
    assert "recovered" in inbox.new()


def test_a_runner_that_cannot_start_or_is_killed_still_alerts(loop, venues, inbox):
    venues.add()
    loop.settings(move=7)
    for _ in range(2):
        with pytest.raises(brierlab.InputError):
            once(loop)
    assert inbox.new().count("move") == 1
    loop.settings()
    note_unfinished(loop.workspace, 2)
    once(loop)
    text = inbox.new()
    assert text.index("2 ticks were killed") < text.index("recovered")


def test_a_url_that_failed_gets_it_later_and_the_other_only_once(
    loop, venues, inbox, monkeypatch, capsys
):
    monkeypatch.setenv(ALERT_URLS, f"{inbox.url('a')} {inbox.url('b')}")
    inbox.refusing.add("b")
    venues.add()
    result = loop.tick()
    assert not result.failed and "URL 2 in BRIERLAB_ALERT_URLS" in repr(result)
    assert SECRET not in repr(result) + capsys.readouterr().err
    assert SECRET.encode() not in stored(loop.workspace)
    inbox.refusing.clear()
    assert loop.tick().health == "running"
    assert [inbox.new(box).count("Alerts are on") for box in "ab"] == [1, 1]


def test_a_service_that_hangs_is_given_up(loop, venues, inbox, own_process, monkeypatch):
    monkeypatch.setattr(delivery, "DEADLINE_SECONDS", 0.5)
    released = threading.Event()
    inbox.server.route("POST", ".*", lambda request: released.wait())
    venues.add()
    try:
        result = loop.tick()
    finally:
        released.set()
    assert result.tick.forecasts == 1 and "did not answer within" in repr(result)


def test_without_the_extra_it_says_so_and_ticks_on(loop, venues, inbox, monkeypatch, capsys):
    monkeypatch.setattr(delivery, "has_apprise", lambda: False)
    venues.add()
    assert loop.tick().tick.forecasts == 1
    assert ".[alerts]" in capsys.readouterr().err
    assert ".[alerts]" in repr(loop.status())
    with pytest.raises(brierlab.InputError, match=r"\.\[alerts\]"):
        check_alerts(workspace=loop.workspace)


def test_a_test_alert_names_the_url_that_is_wrong(workspace, inbox, own_process, monkeypatch):
    monkeypatch.setenv(ALERT_URLS, f"{inbox.url()} nonsense-{SECRET}")
    monkeypatch.setenv(HEARTBEAT_URL, inbox.server.url("beat/test"))
    result = check_alerts(workspace=workspace)
    assert result.pinged and inbox.beats() == 1
    assert "This is a test" in inbox.new() and result.failed and result.sent == 1
    assert result.problems == ["URL 2 in BRIERLAB_ALERT_URLS is not valid."]


def test_the_digest_comes_once_a_day(loop, venues, inbox):
    loop.settings(alerts={"digest_hour": 2})
    loop.promote(ladder("hint"))
    venues.add(rules="hint=0.9")
    loop.tick()
    assert "digest" not in inbox.new()
    loop.tick(), loop.tick()
    assert inbox.new().count("Last 24 hours: 2 ticks, 1 forecast, 1 paper bet") == 1
    loop.tick(23)
    assert "daily digest" in inbox.new()


def test_a_fill_is_told_once_with_its_question_inert(workspace, inbox):
    paper = Paper(workspace)
    paper.order("old", "Old?")
    announce(workspace, paper.now)
    paper.order("new", "@everyone <b>\x1b[2J[click](http://127.0.0.1:9)")
    announce(workspace, paper.now), announce(workspace, paper.now)
    text = inbox.new()
    assert text.count("$1.00 for 1.90 YES on polymarket:") == 1 and "everyone" in text
    assert not set(text) & set("@<[\x1b")


def test_an_unlock_an_unknown_order_and_a_bench(workspace, venues, inbox, monkeypatch):
    monkeypatch.setenv("MANIFOLD_API_KEY", KEY)
    announce(workspace, venues.now)
    trader = RealTrader(workspace, venues)
    announce(workspace, venues.now)
    assert "Real money is unlocked for manifold politics" in inbox.new()
    trader.brokers.faults["order"] = "lost"
    trader.place("manifold")
    write_record(trader.live, [0.0] * 150, 0.8, name="lost", genome=trader.genome)
    announce(workspace, venues.now), announce(workspace, venues.now)
    text = inbox.new()
    assert text.count("is unknown, which blocks all real spending") == 1 and KEY not in text
    assert text.count("polymarket politics is benched") == 1 and "manifold politics" not in text


def test_a_lost_real_record_is_told(workspace, venues, inbox, monkeypatch):
    monkeypatch.setenv("MANIFOLD_API_KEY", KEY)
    RealTrader(workspace, venues).place("manifold")
    announce(workspace, venues.now)
    for ending in ("jsonl", "head"):
        (workspace.journal_dir / f"real.{ending}").unlink()
    announce(workspace, venues.now)
    assert "Degraded. Real spending is blocked" in inbox.new()


def test_a_spent_budget_is_told_once_a_day_and_is_no_fault(loop, venues, inbox):
    loop.settings(daily_model_usd=0.02)
    loop.promote(ladder("paid"))
    for _ in range(5):
        venues.add()
    assert {loop.tick().health for _ in range(3)} == {"running"}
    text = inbox.new()
    assert text.count("model budget of $0.02 is spent") == 1 and "Degraded" not in text
