"""The description of a workload, and the cells it expands to."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from enginebench.study.fields import CaseBlind, Count, OneOrMore, Positive, Section

MAX_TOKENS = 2_000_000
MAX_CONCURRENCY = 16_384
MAX_REQUESTS = 1_000_000
MAX_DURATION_S = 86_400
MAX_THINK_TIME_S = 3600
MAX_WORKLOADS = 100
STEADY_REQUESTS_PER_USER = 4
_LONGEST_NAME_WITH_DEPTHS = 100
_TRIAL_MISSES, _LONGEST_TRIAL = 30, 3000

Tokens = Annotated[int, Field(ge=1, le=MAX_TOKENS)]
Concurrency = Annotated[int, Field(ge=1, le=MAX_CONCURRENCY)]
Rate = Annotated[float, Field(gt=0, le=100_000)]


class Lengths(Section):
    """A number of tokens: one number, or a distribution."""

    distribution: CaseBlind[Literal["uniform", "normal", "lognormal"]] = "uniform"
    mean: Positive | None = None
    sd: Positive | None = None
    min: Tokens = 1
    max: Tokens

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Lengths) else {"min": value, "max": value}

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.min > self.max:
            raise ValueError("min is above max. Swap them.")
        if self.distribution == "uniform" and (self.mean or self.sd):
            raise ValueError("mean and sd need `distribution: normal` or `lognormal`.")
        if self.distribution != "uniform" and not (self.mean and self.sd):
            raise ValueError(f"a {self.distribution} distribution needs mean and sd.")
        return self


class Targets(Section):
    """Latency limits that a request must meet to count towards goodput."""

    ttft_ms: Positive | None = None
    tpot_ms: Positive | None = None
    e2e_ms: Positive | None = None
    attainment_pct: Annotated[float, Field(gt=0, le=100)] = 90
    """The share of requests that must meet the limits for a load to pass a search."""

    @property
    def limits_ms(self) -> dict[str, float]:
        names = ("ttft_ms", "tpot_ms", "e2e_ms")
        return {name: limit for name in names if (limit := getattr(self, name))}

    @property
    def requests_to_judge(self) -> int:
        """Enough requests to allow 30 misses, so that a lucky few do not decide a trial."""
        missing_pct = max(100 - self.attainment_pct, 100 * _TRIAL_MISSES / _LONGEST_TRIAL)
        return math.ceil(round(100 * _TRIAL_MISSES / missing_pct, 6))

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if not self.limits_ms:
            raise ValueError("give at least one of ttft_ms, tpot_ms and e2e_ms.")
        return self


class Search(Section):
    """Finds the highest load that meets the targets."""

    over: CaseBlind[Literal["concurrency", "rate"]] = "concurrency"
    min: Positive = 1
    max: Annotated[float, Field(gt=0, le=MAX_CONCURRENCY)]
    precision_pct: Annotated[float, Field(ge=0.5, le=50)] = 5
    trial_requests: Annotated[int, Field(ge=10, le=MAX_REQUESTS)] | None = None
    """Shorter trials, for a quick look at a slow server. The capacity is then marked as rough."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min >= self.max:
            raise ValueError("min must be below max.")
        if self.over == "concurrency" and (self.min % 1 or self.max % 1):
            raise ValueError("a search over concurrency needs whole numbers for min and max.")
        return self


class Workload(Section):
    input_tokens: Lengths | None = None
    """Prompt length as the server counts it. In multi-turn chat, that of the first turn."""
    output_tokens: Lengths | None = None
    stop: CaseBlind[Literal["exact", "natural"]] = "exact"
    """exact: every answer must have output_tokens. natural: the model may end it sooner."""
    concurrency: OneOrMore[Concurrency] = []
    """Closed loop: requests in flight. Each value is a cell."""
    steady: bool = False
    """Measure users who are out of step, in one unbroken load. Default: bursts from idle."""
    rate: OneOrMore[Rate] = []
    """Open loop: requests per second. Each value is a cell."""
    arrival: CaseBlind[Literal["constant", "poisson", "gamma", "recorded"]] = "poisson"
    """The pattern of a rate. `recorded` starts each of the `sessions` at its recorded time."""
    burstiness: Positive = 1
    """The shape of gamma arrivals: under 1 is burstier than Poisson."""
    requests: Annotated[int, Field(ge=1, le=MAX_REQUESTS)] | None = None
    """Requests per round. Default: as many as the concurrency, or four for each steady user."""
    duration_s: Annotated[float, Field(gt=0, le=MAX_DURATION_S)] | None = None
    """Send for this long in each round."""
    route: CaseBlind[Literal["completions", "chat"]] = "completions"
    prompts: str | None = None
    """A file of your own prompts: JSON Lines, CSV or ShareGPT."""
    trace: str | None = None
    """A Mooncake, BurstGPT or Azure trace to replay."""
    trace_speed: Positive = 1
    sessions: str | None = None
    """A log of conversations to replay on the chat route. `requests` counts conversations."""
    think_time_s: Annotated[float, Field(ge=0, le=MAX_THINK_TIME_S)] | None = None
    """The pause between a conversation's turns. Default: the recorded pause, or else none."""
    too_long: CaseBlind[Literal["refuse", "skip"]] = "refuse"
    """What to do about a conversation in `sessions` that does not fit the context."""
    depth_tokens: Annotated[
        OneOrMore[Annotated[int, Field(ge=0, le=MAX_TOKENS)]], Field(max_length=32)
    ] = []
    """Context that is already cached, before input_tokens. Each value is measured apart."""
    shared_prefix_tokens: Annotated[int, Field(ge=0, le=MAX_TOKENS)] = 0
    """How much of each prompt is common to all requests. It is cached before measuring."""
    turns: Annotated[int, Field(ge=1, le=1000)] = 1
    """Turns per conversation."""
    repeat_prompt: bool = False
    """Send one prompt again and again. This is the mistake that the cache check catches."""
    slo: Targets | None = None
    search: Search | None = None
    body: dict[str, Any] = {}
    """Extra fields for each request's body; null removes a field."""
    processes: Count | None = None
    """Client processes. Default: by the load and the spare cores."""

    @property
    def files(self) -> dict[str, str]:
        """The user's files that it sends, by key."""
        keys = ("prompts", "trace", "sessions")
        return {key: path for key in keys if (path := getattr(self, key))}

    @property
    def reuses_cache(self) -> bool:
        """Whether the workload makes sense only with a prefix cache."""
        return bool(self.sessions or self.depth_tokens)

    @property
    def depth(self) -> int:
        """The tokens of cached context. A study has one workload for each of its depths."""
        return max(self.depth_tokens, default=0)

    @property
    def has_recorded_times(self) -> bool:
        return bool(self.trace) or self.arrival == "recorded"

    @property
    def trial_requests(self) -> int:
        """The fewest requests that a trial of its search counts."""
        assert self.search and self.slo
        return self.search.trial_requests or self.slo.requests_to_judge

    @property
    def has_rough_trials(self) -> bool:
        return bool(self.search and self.slo and self.trial_requests < self.slo.requests_to_judge)

    @model_validator(mode="before")
    @classmethod
    def _sessions_are_chat(cls, value: Any) -> Any:
        has_sessions = isinstance(value, dict) and value.get("sessions")
        return {"route": "chat"} | value if has_sessions else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if problems := [message for broken, message in self._rules() if broken]:
            raise ValueError(" ".join(problems))
        return self

    def _rules(self) -> list[tuple[Any, str]]:
        loads = [bool(part) for part in (self.concurrency, self.rate, self.trace, self.search)]
        search = self.search
        rates = [search.min, search.max] if search and search.over == "rate" else self.rate
        from_file = bool(self.files)
        is_recorded = self.arrival == "recorded"
        return [
            (sum(loads) > 1, "Give only one of concurrency, rate, trace and search."),
            (self.prompts and self.trace, "Give prompts or a trace, not both."),
            (self.sessions and len(self.files) > 1, "Give sessions without prompts or a trace."),
            (self.sessions and self.route != "chat", "Sessions need the chat route: remove route."),
            (self.too_long == "skip" and not self.sessions, "too_long needs sessions."),
            (is_recorded and not self.sessions, "`arrival: recorded` needs sessions."),
            (
                is_recorded and (self.concurrency or self.rate or self.search or self.steady),
                "`arrival: recorded` sets the load: remove concurrency, steady, rate and search.",
            ),
            (
                self.sessions and self.trace_speed != 1 and not is_recorded,
                "With sessions, trace_speed needs `arrival: recorded`.",
            ),
            (
                self.think_time_s and not self.sessions and self.turns == 1,
                "think_time_s is the pause between turns: add sessions or turns, or remove it.",
            ),
            (self.sessions and self.repeat_prompt, "Sessions cannot be used with repeat_prompt."),
            (
                self.depth_tokens and (from_file or self.repeat_prompt),
                "depth_tokens needs generated, unrepeated prompts.",
            ),
            (
                self.input_tokens and self.depth + self.input_tokens.max > MAX_TOKENS,
                f"depth_tokens and input_tokens together are limited to {MAX_TOKENS:,} tokens.",
            ),
            (self.requests and self.duration_s, "Give requests or duration_s, not both."),
            (from_file and self.input_tokens, "The file sets the prompts: remove input_tokens."),
            (self.trace and self.output_tokens, "The trace sets lengths: remove output_tokens."),
            (not from_file and not self.input_tokens, "Add input_tokens, prompts or a trace."),
            (not from_file and not self.output_tokens, "Add output_tokens."),
            (self.rate and not (self.requests or self.duration_s), "Add requests or duration_s."),
            (
                self.steady and (self.rate or self.trace),
                "steady is for a number of users: give concurrency, or remove steady.",
            ),
            (self.search and not self.slo, "A search needs latency targets: add slo."),
            (self.burstiness != 1 and self.arrival != "gamma", "burstiness needs gamma arrival."),
            (self.turns > 1 and self.route != "chat", "Several turns need `route: chat`."),
            (
                (self.turns > 1 or self.shared_prefix_tokens) and (from_file or self.repeat_prompt),
                "turns and shared_prefix_tokens need generated, unrepeated prompts.",
            ),
            (
                self.input_tokens and self.shared_prefix_tokens >= self.input_tokens.min,
                "shared_prefix_tokens must be below input_tokens, which includes it.",
            ),
            (
                self.requests and self.requests < max(self.concurrency, default=0),
                "requests is below the concurrency, which would never be reached. Raise it.",
            ),
            (
                rates and (self.requests or 1) / min(rates) > MAX_DURATION_S,
                "At that rate a round would take over a day. Raise it, or send fewer requests.",
            ),
            (
                max(rates, default=0) * (self.duration_s or 0) > MAX_REQUESTS,
                f"A round is limited to {MAX_REQUESTS:,} requests. Lower rate or duration_s.",
            ),
        ]


def one_for_each_depth(workloads: dict[str, Workload]) -> dict[str, Workload]:
    """Turn `deep` with the depths 0 and 8192 into `deep depth 0` and `deep depth 8192`."""
    expanded = {}
    for name, workload in workloads.items():
        if len(workload.depth_tokens) < 2:
            expanded[name] = workload
            continue
        if len(name) > _LONGEST_NAME_WITH_DEPTHS:
            limit = f"{_LONGEST_NAME_WITH_DEPTHS} characters"
            raise ValueError(f"shorten the name of a workload with several depths to {limit}.")
        for depth in sorted(set(workload.depth_tokens)):
            if (own := f"{name} depth {depth}") in workloads:
                raise ValueError(f'the depths of "{name}" would make a second "{own}". Rename one.')
            expanded[own] = workload.model_copy(update={"depth_tokens": [depth]})
    if len(expanded) > MAX_WORKLOADS:
        raise ValueError(
            f"with one for each depth, they come to {len(expanded)}, and the limit is "
            f"{MAX_WORKLOADS}. List fewer depths."
        )
    return expanded


@dataclass(frozen=True)
class Cell:
    """A workload at one load. Recorded times and a search have neither concurrency nor rate."""

    name: str
    workload: Workload
    concurrency: int | None = None
    rate: float | None = None
    skipped: frozenset[int] = frozenset()
    """The positions in the workload's log of the conversations that are too long to replay."""

    @property
    def label(self) -> str:
        return self.name + load_words(self.concurrency, self.rate, self.is_steady)

    @property
    def is_steady(self) -> bool:
        return self.workload.steady or bool(self.workload.search)

    @property
    def round_requests(self) -> int:
        """How many requests a round counts, unless it ends by time."""
        per_user = STEADY_REQUESTS_PER_USER if self.is_steady else 1
        return self.workload.requests or per_user * (self.concurrency or 1)


def load_words(concurrency: int | None, rate: float | None, is_steady: bool | None) -> str:
    """Name a load as people do, such as " at 32 users". The words start with a space.

    `is_steady` is None where that is not known, as in another tool's results.
    """
    if concurrency and not rate and is_steady is not None:
        if concurrency == 1:  # one user sends bursts of one
            return " at 1 user"
        if is_steady:
            return f" at {concurrency:,} users"
        return f" under a burst of {concurrency:,} requests"
    loads = [rate and f"{rate:g} requests/s", concurrency and f"concurrency {concurrency}"]
    load = " and ".join(str(part) for part in loads if part)
    return f" at {load}" if load else ""


def cells_of(name: str, workload: Workload) -> list[Cell]:
    if workload.has_recorded_times or workload.search:
        return [Cell(name, workload)]
    if workload.rate:
        return [Cell(name, workload, rate=rate) for rate in sorted(set(workload.rate))]
    return [Cell(name, workload, level) for level in sorted(set(workload.concurrency or [1]))]
