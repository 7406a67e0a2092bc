"""The lab's functions that have a ``live`` command, so that ``brierlab.live`` has them too."""

from brierlab.record.notes import add_note, list_notes, remove_note
from brierlab.workflows.promote import challenge
from brierlab.workflows.proposals import accept
from brierlab.workflows.retro import retro
from brierlab.workflows.score import score

__all__ = ["accept", "add_note", "challenge", "list_notes", "remove_note", "retro", "score"]
