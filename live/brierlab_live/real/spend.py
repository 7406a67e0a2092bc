"""The only module that sends anything: orders, wallet transfers, mech requests and comments."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import get_args

from brierlab.gates.halt import is_halted
from brierlab.journal.real import Intent, Order, Outcome, Purpose
from brierlab.record.spent_tally import Tally, write_tally
from brierlab_live.real import guardrails
from brierlab_live.real.broker import SETTLING_TIME, Preview, Stop, WalletBroker, problem
from brierlab_live.real.config import open_broker
from brierlab_live.real.doctor import require_doctor
from brierlab_live.real.manifold import ManifoldBroker
from brierlab_live.real.mech_client import Mech
from brierlab_live.real.mode import RealMode
from brierlab_live.real.reconcile import conclude


def place_order(real: RealMode, order: Order) -> Outcome | None:
    """Size, preview, compare and send once. Raises if no order was sent; None is unknown."""
    with real.locked() as book:
        config = guardrails.check_spend(real, book, guardrails.order_id(order))
        broker = open_broker(real.workspace, config, order.venue)
        if book.adopted_positions():  # only the doctor's audit can find that they have closed
            require_doctor(real)
        cash = broker.cash_usd()
        stake = guardrails.allowed_stake(
            config, book, broker, order, cash, book.today(real.clock())
        )
        if (state := real.standing(order)) != "unlocked":
            raise Stop(f"The category is {state}.")
        require_doctor(real)

        def preview(order: Order) -> Preview:
            seen = broker.preview(order)
            guardrails.compare(order, seen)
            return seen

        order = replace(order, stake_usd=stake)
        seen = preview(order)
        if isinstance(broker, WalletBroker):
            if book.wallet(order.venue).topping_up_since:
                raise Stop("An earlier top-up was never confirmed, and has not been swept back.")
            if seen.top_up_usd:
                guardrails.check_order(real, book, broker, order, cash)
                _top_up(real, broker, order.venue, seen.top_up_usd)
                seen = preview(order)
        if seen.top_up_usd:
            raise Stop("The top-up did not reach the deposit wallet.")
        order = replace(
            order, stake_usd=seen.stake_usd, shares=seen.shares, limit_price=seen.limit_price
        )
        intent = Intent(
            id=guardrails.order_id(order), purpose="order", **vars(broker.owner),
            market_id=order.market_id, max_cost_usd=order.max_cost_usd, order=order,
            before=seen.before,
        )  # fmt: skip
        guardrails.check_order(real, book, broker, order, cash)
        return _send_once(real, intent, broker.send_order)


def pay_mech(real: RealMode, mech: Mech, intent: Intent) -> Outcome | None:
    with real.locked() as book:
        require_doctor(real)
        guardrails.check_mech(real, book, intent.id, intent.max_cost_usd)
        return _send_once(real, intent, mech.send_request)


def pay_comment(real: RealMode, manifold: ManifoldBroker, intent: Intent) -> Outcome | None:
    with real.locked() as book:
        require_doctor(real)
        intent = replace(intent, before=intent.before | manifold.comments_before(intent.market_id))
        guardrails.check_comment(real, book, intent.id, intent.max_cost_usd)
        return _send_once(real, intent, manifold.send_comment)


def tidy_wallets(real: RealMode, venue: str) -> None:
    """Sweep funds back from a venue's trading wallet, and redeem winnings.

    Both wait while any result is unknown, because the wallets' balances are what will reveal it.
    """
    with real.locked() as book:
        wallet = book.wallet(venue)
        if book.unknown() or not (wallet.unswept or wallet.unredeemed):
            return
        broker = open_broker(real.workspace, guardrails.permitted(real), venue)
        assert isinstance(broker, WalletBroker)
        since = wallet.topping_up_since
        if wallet.unswept and (since is None or real.clock() - since >= SETTLING_TIME):
            broker.send_sweep()
            real.record("transfer", {"venue": venue, "action": "sweep", "done": True})
        if wallet.unredeemed and not wallet.unswept:
            if broker.held_shares(wallet.unredeemed):
                guardrails.permitted(real)
                broker.send_redeem()
            done = not broker.held_shares(wallet.unredeemed)
            real.record("transfer", {"venue": venue, "action": "redeem", "done": done})


def _top_up(real: RealMode, broker: WalletBroker, venue: str, amount_usd: float) -> None:
    transfer = {"venue": venue, "action": "top-up", "amount_usd": amount_usd}
    real.record("transfer", {**transfer, "done": False})
    broker.send_top_up(amount_usd)
    real.record("transfer", {**transfer, "done": True})


def _send_once(
    real: RealMode, intent: Intent, send: Callable[[Intent], Outcome | None]
) -> Outcome | None:
    """The intent is on disk first, so that a kill or a lost reply leaves it unknown, not absent."""
    real.record("intent", vars(intent))
    _keep_tally(real)
    if is_halted(real.workspace):
        conclude(real, intent, Outcome(id=intent.id, filled=False, source="unsent"))
        raise Stop("The workspace is halted.")
    try:
        outcome, trouble = send(intent), "The broker has not shown a final result yet."
    except Exception as error:  # no failure, of any kind, proves that nothing filled
        outcome, trouble = None, problem(error)
    if outcome is None:
        real.record("unknown", {"id": intent.id, "problem": trouble})
    else:
        conclude(real, intent, outcome)
        _keep_tally(real)
    return outcome


def _keep_tally(real: RealMode) -> None:
    # The stream has the spend already, so a full disk here must not leave it unsent or unknown.
    with real.locked() as book, suppress(OSError):
        day = book.today(real.clock())
        spent_usd = {purpose: book.spent_usd(day, purpose) for purpose in get_args(Purpose)}
        write_tally(real.workspace, Tally(book.intents, day, spent_usd))
