"""Chooses among noisy settings by successive halving.

The order of the trials follows from the seed and from their results, so a search that is run
again asks for the same trials, and finds them stored.
"""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from enginebench.disk import digest
from enginebench.study.sweeps import Choice

_TRIALS_PER_SETTING, _MOST_BY_DEFAULT = 2.25, 150
_MOST_PER_SETTING = 4
_FIRST_PASS_SHARE = 2 / 3
_TRIES_FOR_A_NEW_SETTING = 8
_WORST = -1e18


class Score(NamedTuple):
    value: float
    """Higher is better."""
    shortfall_pct: float = 0
    """How far the share of requests that met the latency targets is below what is asked."""


Try = Callable[[Choice, int], Score | None]
"""Gives a setting's first, second or later trial; None where it cannot run."""


def default_budget(size: int) -> int:
    return min(math.ceil(_TRIALS_PER_SETTING * size), _MOST_BY_DEFAULT)


def usable_budget(budget: int, size: int) -> int:
    return min(budget, _MOST_PER_SETTING * size)


def tries_each(budget: int, size: int) -> bool:
    return size <= _first_pass(budget)


def _first_pass(budget: int) -> int:
    return math.ceil(_FIRST_PASS_SHARE * budget)


class Halving:
    def __init__(self, choices: list[Choice], budget: int, seed: int, attempt: Try) -> None:
        self._choices = {digest(choice): choice for choice in choices}
        self._left, self._seed, self._attempt = usable_budget(budget, len(choices)), seed, attempt
        self._shuffler = random.Random(seed)
        self._scores: dict[str, list[Score]] = {}
        self._failed: set[str] = set()

    def pick(self, tried_before: Sequence[Choice] = ()) -> Choice | None:
        """`tried_before`: settings whose first trial costs no time, the most promising first."""
        if tries_each(self._left, len(self._choices)):
            self._round(list(self._choices))
        else:
            self._explore(_first_pass(self._left), tried_before)
        alive = self._best_first(list(self._scores))
        while len(alive) > 1 and self._left > 1:
            alive = alive[: min(max(-(-len(alive) // 2), 2), self._left)]
            rungs = math.ceil(math.log2(len(alive)))
            for _ in range(max(self._left // rungs // len(alive), 1)):
                self._round(alive)
            # Where every survivor has failed, those that were dropped are the best again.
            alive = self._best_first(alive) or self._best_first(list(self._scores))
        return self._choices[alive[0]] if alive else None

    def _round(self, keys: list[str]) -> None:
        for key in self._shuffler.sample(keys, len(keys)):
            if key not in self._failed:
                self._try(key)

    def _try(self, key: str) -> None:
        self._left -= 1
        scores = self._scores.setdefault(key, [])
        if score := self._attempt(self._choices[key], len(scores) + 1):
            scores.append(score)
        else:
            self._failed.add(key)

    def _merit(self, key: str) -> float:
        """Any setting that meets the targets is above all that miss them."""
        if key in self._failed:
            return _WORST
        value, shortfall_pct = map(fmean, zip(*self._scores[key], strict=True))
        return value if shortfall_pct <= 0 else value - 1e12 * (1 + shortfall_pct)

    def _best_first(self, keys: list[str]) -> list[str]:
        return sorted((k for k in keys if k not in self._failed), key=self._merit, reverse=True)

    def _explore(self, count: int, tried_before: Sequence[Choice]) -> None:
        """Optuna's TPE proposes which settings get a first trial."""
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        axes = _axes(list(self._choices.values()))
        kinds: dict[str, Any] = {
            key: optuna.distributions.IntDistribution(0, len(values) - 1)
            if all(map(_is_number, values))
            else optuna.distributions.CategoricalDistribution(range(len(values)))
            for key, values in axes.items()
        }
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=min(count // 2, 10), seed=self._seed % 2**32, multivariate=True
        )
        study = optuna.create_study(direction="maximize", sampler=sampler)

        def proposals() -> Iterator[Choice]:
            for _ in range(_TRIES_FOR_A_NEW_SETTING):
                trial = study.ask(kinds)
                study.tell(trial, state=optuna.trial.TrialState.FAIL)  # its result is added below
                yield {key: axes[key][place] for key, place in trial.params.items()}
            # It has settled on what was tried, or on what the engine refuses.
            untried = [c for key, c in self._choices.items() if key not in self._scores]
            yield self._shuffler.choice(untried)

        known = [key for key in dict.fromkeys(map(digest, tried_before)) if key in self._choices]
        known = known[: count // 2]
        for _ in range(count):
            keys = [known.pop(0)] if known else map(digest, proposals())
            key = next(k for k in keys if k in self._choices and k not in self._scores)
            self._try(key)
            places = {name: axes[name].index(v) for name, v in self._choices[key].items()}
            study.add_trial(
                optuna.create_trial(params=places, distributions=kinds, value=self._merit(key))
            )


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _axes(choices: list[Choice]) -> dict[str, list[Any]]:
    axes = {key: list({digest(c[key]): c[key] for c in choices}.values()) for key in choices[0]}
    return {key: sorted(own) if all(map(_is_number, own)) else own for key, own in axes.items()}
