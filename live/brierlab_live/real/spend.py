"""The only module that sends anything: orders, wallet transfers, mech requests and comments."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import get_args

from brierlab.gates.halt import is_halted
from brierlab.journal.real import Intent, OfAccount, Order, Outcome, Purpose
from brierlab.record.real_book import RealBook
from brierlab.record.spends import Wallet
from brierlab.record.spent_tally import Tally, write_tally
from brierlab_live.real import guardrails
from brierlab_live.real.broker import SETTLING_TIME, Broker, Preview, Stop, WalletBroker, problem
from brierlab_live.real.config import open_account, open_broker
from brierlab_live.real.doctor import require_doctor
from brierlab_live.real.manifold import ManifoldBroker
from brierlab_live.real.mech_client import Mech
from brierlab_live.real.mode import RealMode
from brierlab_live.real.reconcile import conclude


def place_order(real: RealMode, order: Order, *, rehearsal: bool = False) -> Outcome | None:
    """Size, preview, compare and buy once. Raises if no order was sent; None is unknown.

    A rehearsal needs no unlocked category, and so goes only to a practice account.
    """
    with real.locked() as book:
        config = guardrails.check_spend(real, book, guardrails.order_id(order))
        broker = open_broker(real.workspace, config, order.venue)
        guardrails.check_spend(real, book, guardrails.order_id(order), broker.practice)
        if rehearsal and not broker.practice:
            raise Stop("A rehearsal sends orders only to a practice account.")
        if book.adopted_positions(broker.practice):  # only an audit can find that they have closed
            require_doctor(real)
        cash, today = broker.cash_usd(), book.today(real.clock())
        stake = guardrails.allowed_stake(config, book, broker, order, cash, today)
        if not rehearsal and (state := real.standing(order)) != "unlocked":
            raise Stop(f"The category is {state}.")
        require_doctor(real)
        wanted = replace(order, stake_usd=stake)
        order, seen = guardrails.previewed(broker, wanted)
        if isinstance(broker, WalletBroker):
            _require_settled_wallet(book, broker)
            if seen.top_up_usd:
                guardrails.check_order(real, book, broker, order, cash)
                _top_up(real, broker, seen.top_up_usd)
                order, seen = guardrails.previewed(broker, wanted)
        if seen.top_up_usd:
            raise Stop("The top-up did not reach the deposit wallet.")
        guardrails.check_order(real, book, broker, order, cash)
        return _send_order(real, broker, order, seen)


def sell(real: RealMode, order: Order) -> Outcome | None:
    """Preview, compare and sell once, in the account that bought. It ends as `place_order` does."""
    with real.locked() as book:
        config = guardrails.check_sale(real, book, order)
        [owner] = {book.spends[name].intent.owner for name in order.sells}
        broker = open_account(real.workspace, config, owner)
        require_doctor(real)
        _require_settled_wallet(book, broker)
        order, seen = guardrails.previewed(broker, order)
        guardrails.check_sale(real, book, order)
        return _send_order(real, broker, order, seen)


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


def tidy_wallets(real: RealMode, owner: OfAccount) -> None:
    """Sweep funds back from an account's trading wallet, and redeem winnings.

    Both wait while any result is unknown, because the wallets' balances are what will reveal it.
    """
    with real.locked() as book:
        wallet = book.wallet(owner)
        if book.blocking(owner.practice) or not (wallet.unswept or wallet.unredeemed):
            return
        broker = open_account(real.workspace, guardrails.permitted(real), owner)
        assert isinstance(broker, WalletBroker)
        since = wallet.topping_up_since
        if wallet.unswept and (since is None or real.clock() - since >= SETTLING_TIME):
            broker.send_sweep()
            real.record("transfer", {**vars(owner), "action": "sweep", "done": True})
        if wallet.unredeemed and not wallet.unswept:
            _redeem(real, broker, wallet)


def _redeem(real: RealMode, broker: WalletBroker, wallet: Wallet) -> None:
    def note(done: bool) -> None:
        if done or not wallet.stuck:
            real.record("transfer", {**vars(broker.owner), "action": "redeem", "done": done})

    if broker.held_shares(wallet.unredeemed):
        guardrails.permitted(real)
        try:
            broker.send_redeem()
        except Exception:
            note(False)
            raise
    note(not broker.held_shares(wallet.unredeemed))


def _require_settled_wallet(book: RealBook, broker: Broker) -> None:
    """Funds that arrived late would be mistaken for part of the order's result."""
    if book.wallet(broker.owner).topping_up_since:
        raise Stop("An earlier top-up was never confirmed, and has not been swept back.")


def _top_up(real: RealMode, broker: WalletBroker, amount_usd: float) -> None:
    transfer = {**vars(broker.owner), "action": "top-up", "amount_usd": amount_usd}
    real.record("transfer", {**transfer, "done": False})
    broker.send_top_up(amount_usd)
    real.record("transfer", {**transfer, "done": True})


def _send_order(real: RealMode, broker: Broker, order: Order, seen: Preview) -> Outcome | None:
    intent = Intent(
        id=guardrails.order_id(order), purpose="order", market_id=order.market_id,
        max_cost_usd=order.max_cost_usd, order=order, before=seen.before, **vars(broker.owner),
    )  # fmt: skip
    return _send_once(real, intent, broker.send_order)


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
