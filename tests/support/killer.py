"""Stopping the program dead at a chosen step."""

import subprocess

from brierlab.core.log import Journal
from brierlab_live.real.config import BROKERS_BY_NAME

PEARL_READS = {"balances", "positions", "quote"}


class Killed(BaseException):
    """Nothing catches it and nothing cleans up after it, like SIGKILL."""


class Killer:
    """Dies before the n-th step that changes anything: a write, half of one, an order or a script.

    Dying during a read leaves just what dying before the next such step does.
    """

    def __init__(self, monkeypatch):
        self._fuse = None
        steps = [(Journal, "extend"), (Journal, "write_head"), (subprocess, "run")]
        for owner, name in [*steps, *((kind, "send_order") for kind in BROKERS_BY_NAME.values())]:
            monkeypatch.setattr(owner, name, self._fused(getattr(owner, name)))

    def run(self, action, fuse) -> bool:
        """Whether the action was killed."""
        self._fuse = fuse
        try:
            action()
        except Killed:
            return True
        finally:
            self._fuse = None
        return False

    def _fused(self, step):
        def call(first, *arguments, **options):
            if self._fuse is not None and not (isinstance(first, list) and PEARL_READS & {*first}):
                self._fuse -= 1
                if self._fuse < 0:
                    raise Killed
            return step(first, *arguments, **options)

        return call
