"""Where finished trials are kept, so that a search can resume: a file or Optuna storage."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import optuna

from brierlab.core.files import read_text, write_text
from brierlab.search.study import Trial, as_optuna
from brierlab_strategy.errors import InputError


@dataclass(frozen=True)
class FileCheckpoint:
    """Disposable: every trial in it can be computed again."""

    path: Path

    def load(self) -> dict[str, list[Trial]]:
        try:
            stored = json.loads(read_text(self.path))
            return {name: [Trial(*trial) for trial in trials] for name, trials in stored.items()}
        except FileNotFoundError, ValueError, TypeError, AttributeError:
            return {}

    def save(self, trials: Mapping[str, Sequence[Trial]]) -> None:
        write_text(self.path, json.dumps(trials))


@dataclass(frozen=True)
class StorageCheckpoint:
    """One Optuna study for each category, named ``PREFIX/CATEGORY``."""

    storage: optuna.storages.BaseStorage
    prefix: str
    forecasters: tuple[str, ...]

    def load(self) -> dict[str, list[Trial]]:
        names = optuna.get_all_study_names(self.storage)
        own = [n.removeprefix(f"{self.prefix}/") for n in names if n.startswith(f"{self.prefix}/")]
        return {name: self._trials(self._study(name)) for name in own}

    def save(self, trials: Mapping[str, Sequence[Trial]]) -> None:
        for name, own in trials.items():
            study = self._study(name)
            for index in range(len(self._trials(study)), len(own)):
                trial = as_optuna(own[index], self.forecasters)
                trial.set_user_attr("index", index)
                study.add_trial(trial)

    def _study(self, name: str) -> optuna.Study:
        return optuna.create_study(
            storage=self.storage,
            study_name=f"{self.prefix}/{name}",
            direction="maximize",
            load_if_exists=True,
        )

    @staticmethod
    def _trials(study: optuna.Study) -> list[Trial]:
        # By index, because two machines running the same search may both add the same trial.
        stored = {t.user_attrs["index"]: t for t in study.trials if "index" in t.user_attrs}
        return [Trial(t.params, t.values[0]) for _, t in sorted(stored.items())]


def open_storage(url: str) -> optuna.storages.BaseStorage:
    from sqlalchemy.exc import SQLAlchemyError

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        return optuna.storages.get_storage(url)
    except (SQLAlchemyError, ImportError, ValueError) as error:
        # The URL and the driver's message may hold a password, so neither is repeated.
        raise InputError(
            f"Cannot open the study storage ({type(error).__name__}). Give a reachable URL such as "
            "sqlite:///studies.db, or postgresql+psycopg://HOST/DB with the postgres extra."
        ) from None
