"""Message Batches, at half price.

A batch is written to the cache, with a claim on each of its calls, before it is sent. A later run
therefore finds it and collects it, instead of paying for those calls again.

Only the budget sees the discount. A reply is stored at its list price, which is what a genome would
pay for it live.
"""

import json
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, cast

lazy from anthropic.resources.messages import Batches as Service

from brierlab.research.backends import sdk
from brierlab.research.backends.refusals import detail, refusal
from brierlab.research.backends.usage import charged, table
from brierlab.research.cache import BATCH
from brierlab.research.caller import Caller
from brierlab.research.calls import Halted, ModelReply, ModelRequest, Queued, Unanswered
from brierlab.research.rollouts import Rollout
from brierlab.research.runner import RecipeRunner
from brierlab_strategy.recipe import Endpoint
from brierlab_strategy.records import Snapshot

BATCH_DISCOUNT = 0.5
MAX_REQUESTS = 10_000
MAX_BYTES = 100_000_000
FIRST_POLL_SECONDS = 0.2
LONGEST_POLL_SECONDS = 60.0
CLOCK_SKEW_SECONDS = 600.0
FAILED_POLLS = 8
# Bytes sent and tokens allowed, for a request in a batch whose worst cases were not recorded.
LARGE_REQUEST = 50_000, 8_192
_STATUSES = {
    "authentication_error": 401, "billing_error": 402,
    "permission_error": 403, "not_found_error": 404, "request_too_large": 413,
    "rate_limit_error": 429,
}  # fmt: skip


class Batches:
    """`call` queues what is not cached, and `flush` sends the queue and waits for its replies."""

    def __init__(self, caller: Caller) -> None:
        self._caller, self._cache = caller, caller.cache
        self._tariff = caller.settings.tariff(Endpoint())
        self._queue: dict[str, tuple[ModelRequest, float]] = {}
        self._queued_bytes = 0
        self._failed: dict[str, Unanswered] = {}

    def call(self, request: ModelRequest) -> ModelReply:
        key = request.key
        if key in self._failed:
            raise self._failed[key]
        found = self._cache.claim(key)
        if isinstance(found, ModelReply):
            return found
        if found is None:
            try:
                if len(self._queue) >= MAX_REQUESTS or self._queued_bytes >= MAX_BYTES:
                    raise Halted("the batch is full")
                worst_usd = BATCH_DISCOUNT * self._tariff.worst_usd(request)
                self._caller.budget.reserve(worst_usd, wait=False)
            except Unanswered:
                self._cache.release(key)
                raise
            self._queue[key] = request, worst_usd
            self._queued_bytes += request.size
        raise Queued()

    def flush(self) -> bool:
        """Whether there was anything to send. Whatever is not collected stays reserved."""
        queue, self._queue, self._queued_bytes = self._queue, {}, 0
        if not queue:
            return False
        name = BATCH + uuid.uuid4().hex
        try:
            self._submit(name, {key: request for key, (request, _) in queue.items()})
            self.collect(wait=True)
        finally:
            open_still = self._cache.value("SELECT NOT collected FROM batches WHERE name = ?", name)
            for key, (_, worst_usd) in queue.items():
                self._cache.release(key)
                reply = self._cache.reply(key)
                cost_usd = BATCH_DISCOUNT * reply.cost_usd if reply else 0.0
                billed = key in self._failed and self._failed[key].maybe_billed
                unconfirmed = bool(open_still or billed) and not reply
                self._caller.budget.settle(worst_usd, cost_usd, unconfirmed)
                if reply is None:
                    self._failed.setdefault(key, Unanswered("the Message Batch gave no result"))
        return True

    def collect(self, wait: bool) -> None:
        """Store the results of every open batch that has ended, whichever run sent it."""
        pause, failures = FIRST_POLL_SECONDS, 0
        while batches := self._cache.run(
            "SELECT name, owner, model, size, created_at, remote_id FROM batches "
            "WHERE NOT collected"
        ):
            try:
                ended = Counter(self._collect(*batch) for batch in batches)
                failures = 0
            except Unanswered as problem:
                ended, failures = Counter([False]), failures + 1
                if not (wait and problem.retry and failures < FAILED_POLLS):
                    raise
            if not (wait and ended[False]):
                return
            time.sleep(pause)
            pause = min(pause * 2, LONGEST_POLL_SECONDS)

    def _submit(self, name: str, requests: dict[str, ModelRequest]) -> None:
        service, cache = self._service(), self._cache
        model = next(iter(requests.values())).model
        body: Any = [{"custom_id": k, "params": sdk.parameters(r)} for k, r in requests.items()]
        with cache.transaction():
            cache.add("batches", [(name, cache.owner, model, len(body), time.time(), None, 0)])
            for key in requests:
                cache.run("REPLACE INTO claims VALUES (?, ?)", key, name)
            # Whichever run collects it must know what to charge for a reply without usage.
            worst = {key: self._tariff.worst_usd(request) for key, request in requests.items()}
            cache.add("memos", [(f"worst:{name}", "", json.dumps(worst).encode())])
        try:
            with sdk.translated_errors():
                remote_id = service.create(requests=body).id
        except Unanswered as problem:
            if not problem.maybe_billed:
                self._close(name)
                raise
            return  # it may have arrived; `collect` looks for it
        cache.run("UPDATE batches SET remote_id = ? WHERE name = ?", remote_id, name)

    def _collect(
        self, name: str, owner: str, model: str, size: int, created_at: float, remote_id: str | None
    ) -> bool:
        """Whether the batch is now done with."""
        if remote_id is None and owner != self._cache.owner and self._cache.is_running(owner):
            return False
        claimed = {
            key for (key,) in self._cache.run("SELECT key FROM claims WHERE owner = ?", name)
        }
        recorded = self._cache.value("SELECT value FROM memos WHERE name = ?", f"worst:{name}")
        worst = json.loads(recorded or "{}")
        with sdk.translated_errors():
            # Results carry our keys, so reading a batch that only looks like ours does no harm.
            for candidate in [remote_id] if remote_id else self._lookalikes(size, created_at):
                status = self._status(candidate)
                if status not in ("ended", "gone"):
                    return False
                for entry in self._results(candidate) if status == "ended" else ():
                    if (key := str(entry.get("custom_id"))) in claimed:
                        result = table(entry.get("result"))
                        self._take(key, result, model, worst.get(key), owner == self._cache.owner)
        self._close(name)
        return True

    def _results(self, remote_id: str) -> Iterator[dict[str, Any]]:
        """As they were sent, since the SDK's types would turn odd usage into numbers."""
        lines = self._service().results(remote_id).http_response.read().splitlines()
        return (json.loads(line) for line in lines if line.strip())

    def _take(
        self, key: str, result: dict[str, Any], model: str, worst_usd: float | None, ours: bool
    ) -> None:
        """Keep a reply, or why there is none. An earlier run's set-up may since be mended."""
        if result.get("type") == "succeeded":
            try:
                reply = sdk.read_message(result["message"], model, self._tariff)
            except sdk.UNREADABLE:
                problem = "its Message Batch gave a reply that cannot be read"
                self._failed[key] = Unanswered(problem, maybe_billed=True)
            else:
                worst_usd = worst_usd or self._tariff.worst_of_size(model, *LARGE_REQUEST)
                self._caller.keep(key, charged(reply, worst_usd))
            return
        error, problem = table(result.get("error")), f"{result.get('type')} in its Message Batch"
        kind = refusal(_STATUSES.get(str(table(error.get("error")).get("type")), 400), error)
        if ours and isinstance(kind, Halted):
            self._failed[key] = kind
        else:
            self._failed[key] = Unanswered(f"{problem}: {detail(error)}" if error else problem)

    def _status(self, remote_id: str) -> str:
        """The service deletes a batch's results after 29 days."""
        from anthropic import NotFoundError

        try:
            batch = self._service().retrieve(remote_id)
        except NotFoundError:
            return "gone"
        return "gone" if batch.archived_at else batch.processing_status

    def _lookalikes(self, size: int, created_at: float) -> list[str]:
        """The service's batches that could be one whose id was lost on its way back to us."""
        known = {remote_id for (remote_id,) in self._cache.run("SELECT remote_id FROM batches")}
        found = []
        for batch in self._service().list(limit=100):  # newest first
            if batch.created_at.timestamp() < created_at - CLOCK_SKEW_SECONDS:
                break
            if batch.id not in known and sum(batch.request_counts.model_dump().values()) == size:
                found.append(batch.id)
        return found

    def _close(self, name: str) -> None:
        with self._cache.transaction():
            self._cache.run("DELETE FROM claims WHERE owner = ?", name)
            self._cache.run("DELETE FROM memos WHERE name = ?", f"worst:{name}")
            self._cache.run("UPDATE batches SET collected = 1 WHERE name = ?", name)

    def _service(self) -> Service:
        return cast(sdk.AnthropicBackend, self._caller.backend(Endpoint())).client.messages.batches


def in_waves(
    runner: RecipeRunner,
    batches: Batches,
    waiting: list[Snapshot],
    count: Callable[[Rollout | Unanswered, bool], bool],
) -> None:
    """Run every rollout as far as the cache takes it, send what they ask for next, and repeat."""
    runner = replace(runner, call=batches.call, on_event=None)
    while waiting:
        unfinished, halted = [], None
        for snapshot in waiting:
            if halted is None:
                outcome, paid = runner.roll_out(snapshot, live=False)
                if not isinstance(outcome, Halted | Queued):
                    count(outcome, paid)
                    continue
                halted = outcome if isinstance(outcome, Halted) else None
            unfinished.append(snapshot)
        waiting = unfinished
        if not batches.flush() and waiting:
            raise halted or Halted("another process is making the rest")
