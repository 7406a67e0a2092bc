"""Working through many snapshots at once, and the tally of what came of it."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from brierlab.research.calls import Halted, Queued, Unanswered
from brierlab.research.rollouts import Rollout


@dataclass
class Tally:
    """Counts of snapshots. None is counted twice, and those not reached are not counted.

    ``unusable`` replies were paid for and are cached. ``unanswered`` ones are asked again later.
    """

    cached: int = 0
    made: int = 0
    abstained: int = 0
    unusable: int = 0
    unanswered: int = 0
    spent_usd: float = 0.0
    unconfirmed_usd: float = 0.0
    problems: Counter[str] = field(default_factory=Counter)
    halted: Halted | None = None

    @property
    def failed(self) -> int:
        return self.unusable + self.unanswered

    def count(self, outcome: Rollout | Unanswered, paid: bool) -> None:
        if isinstance(outcome, Halted):
            self.halted = self.halted or outcome
        elif isinstance(outcome, Unanswered):
            self.unanswered += not isinstance(outcome, Queued)
            self.problems[str(outcome)] += 1
        elif not paid:
            self.cached += 1
        elif outcome.answer.abstain:
            self.abstained += 1
        elif outcome.answer.probability is None:
            self.unusable += 1
            self.problems[outcome.memo.removeprefix("Failed: ").rstrip(".")] += 1
        else:
            self.made += 1


def work_through[Item](
    items: Iterable[Item], work: Callable[[Item], bool], workers: int, interrupted: threading.Event
) -> None:
    """Start the items in order until ``work`` returns False, and finish those that were started.

    On Ctrl-C or an error, ``interrupted`` is set while the calls in flight come in and are kept.
    """
    remaining, taking, stop = iter(items), threading.Lock(), threading.Event()

    def worker() -> None:
        while not stop.is_set():
            with taking:
                item = next(remaining, None)
            if item is None or not work(item):
                stop.set()

    if workers == 1:
        return worker()
    try:
        with ThreadPoolExecutor(workers) as pool:
            try:
                futures = [pool.submit(worker) for _ in range(workers)]
                for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                    future.result()
            except BaseException:
                stop.set()
                interrupted.set()
                raise
    finally:
        interrupted.clear()
