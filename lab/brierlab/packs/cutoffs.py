"""What a model may already know, from ``config/cutoffs.toml``."""

import re
from datetime import UTC, date, datetime, time, timedelta

from brierlab.workspace import Workspace
from brierlab_strategy.schema import Model

GRACE_AFTER_RELEASE = timedelta(days=31)


class Cutoff(Model):
    """Each date is the last day that it covers."""

    trained_through: date | None = None
    knows_through: date | None = None
    released: date | None = None

    @property
    def contaminated_before(self) -> datetime | None:
        """A decision before this moment lies inside what the model was trained on."""
        return _end_of(self.trained_through or self.knows_through)

    @property
    def sealed_from(self) -> datetime | None:
        """A decision from this moment on is one that the model cannot have read about."""
        if self.trained_through is None and self.released is not None:
            return _end_of(self.released + GRACE_AFTER_RELEASE)
        return _end_of(self.trained_through)


class Cutoffs(Model):
    models: dict[str, Cutoff] = {}

    def of(self, model: str) -> Cutoff:
        """A provider prefix and a dated suffix are ignored. An unlisted model has no dates."""
        name = model.rpartition("/")[2].lower()
        undated = re.sub(r"[-@](\d{8}|\d{4}-\d\d-\d\d|latest)$", "", name)
        listed = (self.models[key] for key in (model, name, undated) if key in self.models)
        return next(listed, Cutoff())


def load_cutoffs(workspace: Workspace) -> Cutoffs:
    return workspace.config("cutoffs", Cutoffs)


def _end_of(day: date | None) -> datetime | None:
    return None if day is None else datetime.combine(day + timedelta(days=1), time(), UTC)
