"""What to do when a source of evidence fails: a pack waits for it, and a live tick goes on."""

import threading
import time
from collections.abc import Callable
from itertools import count

from brierlab.core.http import TRANSIENT, Outage, Refused
from brierlab.core.secrets import error_text
from brierlab.evidence.source import Traits, Uncertain
from brierlab.research.calls import Halted, Misconfigured, Unanswered
from brierlab_strategy.errors import InputError

# Waits double from the source's first, so by default a limit is given 6 minutes and a fault 35 s.
TRIES_WHEN_LIMITED, TRIES_WHEN_DOWN = 8, 4
LONGEST_BACKOFF_SECONDS, LONGEST_WAIT_SECONDS = 120.0, 900.0
HALT_AFTER = 16
# A source that hangs is given up on sooner than by the count.
LIVE_LOST_SECONDS = 60.0
LIVE_TRIES, LIVE_LONGEST_WAIT_SECONDS, LIVE_REST_SECONDS = 3, 5.0, 300.0


class Patience:
    """One source's failures, shared by a job's threads: if one is told to wait, all do."""

    def __init__(self, name: str, traits: Traits) -> None:
        self._name, self._first_wait = name, traits.first_wait_seconds
        self._slots, self._lock = threading.Semaphore(traits.at_once), threading.Lock()
        self._failures = self._unanswered = 0
        self._failed_at = self._resumes_at = self._lost_seconds = 0.0
        self._problem = ""
        self._halted: Halted | None = None

    def run[Found](
        self, search: Callable[[], Found], live: bool, sleep: Callable[[float], None]
    ) -> Found:
        """The search's result. Raises `Unanswered`, or `Halted` if the job should stop."""
        for tries in count(1):
            pause = self._resumes_at - time.monotonic()
            if self._halted:
                raise type(self._halted)(str(self._halted))
            if live and pause > LIVE_LONGEST_WAIT_SECONDS:
                raise Unanswered(self._problem)
            sleep(pause)
            with self._slots:
                started = time.monotonic()
                if self._halted or started < self._resumes_at:
                    continue
                try:
                    found = search()
                except InputError, Unanswered:
                    raise
                except Exception as error:  # nothing that a source is sent can stop a tick
                    with self._lock:
                        self._failed(error, started, live, tries)
                else:
                    self._failures = self._unanswered = 0
                    return found
        raise AssertionError("unreachable")

    def _failed(self, error: Exception, started: float, live: bool, tries: int) -> None:
        """Return if the search should be tried again, and raise if not."""
        status, asked = (error.status, error.retry_after) if isinstance(error, Outage) else (200, 0)
        is_passing = status is None or status >= 500 or status in TRANSIENT
        is_passing = is_passing and not isinstance(error, Refused | Uncertain)
        is_set_up = status in (401, 402, 403)
        said = error_text(error).rstrip(".")[:240]
        said = said if isinstance(error, Outage) else f'The source "{self._name}" raised {said}'
        remedy = "Put that right" if is_set_up else "Try again later"
        self._problem = f'{said}. {remedy}, or take "{self._name}" out of the recipe\'s sources'
        now = time.monotonic()
        # Searches that were in flight together met the same fault.
        if (is_passing or is_set_up) and started >= self._failed_at:
            self._failures, self._failed_at = self._failures + 1, now
        if live:
            self._lost_seconds += (now - started) * (status is None)
            is_down = self._failures >= LIVE_TRIES or self._lost_seconds > LIVE_LOST_SECONDS
            rest = LIVE_REST_SECONDS if is_down else 0.0
            self._resumes_at = max(self._resumes_at, now + max(asked, rest))
            if not asked or tries >= LIVE_TRIES:
                raise Unanswered(self._problem)
            return
        most = TRIES_WHEN_LIMITED if status == 429 else TRIES_WHEN_DOWN
        if is_set_up:
            self._halted = Misconfigured(self._problem)
        elif is_passing and (self._failures >= most or asked > LONGEST_WAIT_SECONDS):
            self._halted = Halted(self._problem)
        elif is_passing and (status == 429 or tries < 2 * most):
            backoff = min(self._first_wait * 2 ** (self._failures - 1), LONGEST_BACKOFF_SECONDS)
            self._resumes_at = max(self._resumes_at, now + (asked or backoff))
            return
        else:
            self._unanswered += 1
            if self._unanswered >= HALT_AFTER:
                self._halted = Halted(f"{HALT_AFTER} searches in a row failed: {self._problem}")
        raise self._halted or Unanswered(self._problem)
