"""Rounds of load against one running server. Studies and `enginebench measure` share this."""

import math
import statistics
from bisect import bisect_right
from dataclasses import replace
from pathlib import Path
from typing import Any

import httpx
import polars as pl

from enginebench.client.adapt import Changes, adapt
from enginebench.client.driver import Driver, Load, Round
from enginebench.client.encoder import Change, Encoder
from enginebench.client.endpoint import Endpoint
from enginebench.client.failures import Failure, Kind, advice_for
from enginebench.client.request import Outcome, Request
from enginebench.client.window import Window
from enginebench.client.workers import run_round
from enginebench.disk import digest
from enginebench.errors import FailureKind, InputError, StepError
from enginebench.measure.metrics import EngineMetrics
from enginebench.measure.sampler import Sampler
from enginebench.measure.search import Capacity, find_capacity
from enginebench.measure.steady import RAMP, Held, cut_into_rounds
from enginebench.printable import plain
from enginebench.redaction import Redactor
from enginebench.results.tables import COUNTERS, RawTables, raw_table, requests_table
from enginebench.runtimes.base import Say
from enginebench.study.workload import MAX_REQUESTS, Cell, Workload
from enginebench.workloads.datasets import Prompt, read_prompts
from enginebench.workloads.rounds import RoundRequests, Scale
from enginebench.workloads.text import Passage, Writer, stable_number

PROBE_TOKENS = 4
_CALIBRATION_LENGTHS = (8, 40)
_OPEN_LOOP_CONNECTIONS = 256
_UNCOUNTED_ROUND = 100_000_007  # request numbers set aside for a round that ends by time
_SAMPLE_MARGIN_S = 0.3  # a window's energy needs one reading from just before the window


class Session:
    def __init__(
        self,
        endpoint: Endpoint,
        writer: Writer,
        sampler: Sampler,
        redact: Redactor,
        series: str,
    ) -> None:
        self.endpoint, self.sampler, self.series = endpoint, sampler, series
        self._tokenizer, self._redact, self._seed = writer.tokenizer, redact, writer.seed
        self._address = endpoint.address()
        self._metrics = sampler.metrics = EngineMetrics(endpoint)
        self.writer = writer
        self._scales: dict[str, Scale] = {}
        self._prompts: dict[tuple[str, bool], tuple[Prompt, ...]] = {}
        self._sent: dict[str, int] = {}
        self._pace: dict[str, float] = {}
        self._requests: list[pl.DataFrame] = [raw_table("requests")]
        self._rounds: list[dict[str, Any]] = []
        self._probes = 0
        self._changes: dict[str, Changes] = {}
        self._is_silent = False
        self.flush_path: str | None = None
        """A route that makes the server forget earlier requests. It is called before each load."""

    @property
    def adaptations(self) -> list[str]:
        """How the requests were changed to suit this server, each as a sentence."""
        made = frozenset().union(*self._changes.values())
        return [change.value for change in Change if change in made]

    def tables(self) -> RawTables:
        requests = pl.concat(self._requests, rechunk=False)
        return RawTables(
            requests,
            raw_table("rounds", self._rounds),
            raw_table("telemetry", self.sampler.samples),
        )

    def first_request(self, workload: Workload) -> Failure | None:
        """Finds the wording that the server accepts. None once it has answered a short request."""

        def attempt(changes: Changes) -> Outcome:
            self._changes[_wording(workload)] = changes
            return self.ask(workload, self.fresh_prompt(self.writer, 8))[0]

        changes, failure = adapt(attempt, has_other_path=len(self.endpoint.api_paths) > 1)
        self._changes[_wording(workload)] = changes
        self._is_silent = bool(failure and failure.kind == Kind.TIMED_OUT)
        if not failure:
            return None
        return Failure(failure.kind, f"{failure.message.rstrip('.')}. {advice_for(failure.kind)}")

    def ask(
        self, workload: Workload, prompt: str, tokens: int = PROBE_TOKENS
    ) -> tuple[Outcome, str]:
        """One request outside any round, on the workload's route."""
        load = Load(1, 1, timeout_s=self.endpoint.timeout_s, keep_text=True, may_be_empty=True)
        encode = self._encoder(workload)
        result = Driver(self._address, encode, load, None).run([Request(0, prompt, tokens)])
        (outcome,) = result.outcomes
        return self._redacted(outcome), result.texts[0]

    def changes_for(self, workload: Workload) -> Changes:
        if _wording(workload) not in self._changes:
            self.first_request(workload)
        return self._changes[_wording(workload)]

    def _encoder(self, workload: Workload) -> Encoder:
        unforced = {"ignore_eos": None} if workload.stop == "natural" else {}
        changes = self.changes_for(workload)
        return Encoder(self.endpoint, workload.route, unforced | workload.body, changes)

    def fresh_prompt(self, writer: Writer, tokens: int) -> str:
        self._probes += 1
        return writer.write([Passage(f"{self.series} probes", self._probes, tokens)])

    def scale(self, workload: Workload) -> Scale:
        """Learns from two short requests what the server adds to a prompt."""
        key = digest([workload.route, workload.body])
        if key not in self._scales:
            scale = self._calibrate(workload, self.writer)
            if scale.ratio != 1 and self._tokenizer:  # the server has another tokenizer
                scale = self._calibrate(workload, Writer(None, self._seed))
            self._scales[key] = scale
        return self._scales[key]

    def _calibrate(self, workload: Workload, writer: Writer) -> Scale:
        tokenizer = writer.tokenizer if workload.route == "completions" else None
        unproved = Scale(writer, tokenizer.added_tokens() if tokenizer else 0)
        if self._is_silent:
            return unproved
        counts = []
        for length in _CALIBRATION_LENGTHS:
            counted = self.ask(workload, self.fresh_prompt(writer, length))[0].input_tokens
            if counted is None:
                return unproved
            counts.append(counted)
        short, long = _CALIBRATION_LENGTHS
        ratio = (counts[1] - counts[0]) / (long - short)
        return Scale(writer, round(counts[0] - ratio * short), ratio) if ratio > 0.2 else unproved

    def round(
        self, key: str, cell: Cell, number: int, phase: str, count: int | None = None
    ) -> pl.DataFrame:
        """Send one round and keep its raw timings. `count` overrides the workload's size."""
        workload = cell.workload
        if count:
            workload = workload.model_copy(update={"requests": count, "duration_s": None})
        elif not workload.duration_s:
            count = max(workload.requests or 0, cell.concurrency or 0) or None
        requests = self._requests_of(key, replace(cell, workload=workload), str(number), count)
        labels = {"cell": key, "round": number, "phase": phase}
        result, timings, row = self._send(
            cell, requests, self._load(key, cell, workload, count), labels
        )
        start, end = timings.select(pl.col("start_s").min(), pl.col("end_s").max()).row(0)
        self._requests.append(timings)
        self._rounds.append(row | {"started": result.started + start, "window_s": end - start})
        self._pace[key] = timings.height / max(end - start, 1e-3)
        return timings

    def hold(
        self, key: str, cell: Cell, window: Window, numbers: range, phase: str, draw: str = ""
    ) -> Held:
        """Send one unbroken load, and keep its window as the rounds with these numbers.

        Loads with the same `draw` have the same lengths, and the same pattern of arrivals.
        """
        endless = replace(cell, workload=cell.workload.model_copy(update={"duration_s": None}))
        requests = self._requests_of(key, endless, draw, None)
        first = requests.first + (stable_number(draw) % _UNCOUNTED_ROUND if draw else 0)
        requests = replace(requests, first=first, staggered_users=cell.concurrency or 0)
        labels = {"cell": key, "round": numbers[0], "phase": phase}
        first_sample = len(self.sampler.samples)
        result, timings, row = self._send(cell, requests, self._unbroken(cell, window), labels)
        held = cut_into_rounds(timings, result.counted, numbers)
        self._requests.append(held.requests)
        starts = [result.started + part["started"] for part in held.rounds]
        for part, started in zip(held.rounds, starts, strict=True):
            self._rounds.append(row | _share_of(row, held, part) | part | {"started": started})
        for sample in self.sampler.samples[first_sample:]:
            if sample["phase"] == phase:
                place = bisect_right(starts, sample["time"] + _SAMPLE_MARGIN_S)
                sample.update({"round": numbers[place - 1]} if place else {"phase": RAMP})
        return held

    def search(self, key: str, cell: Cell, run: int, say: Say) -> Capacity:
        """Find the cell's capacity. The trial that decided it becomes the measured round."""
        loads: list[tuple[Held, int, int, int]] = []

        def hold(loaded: Cell, window: Window) -> Held:
            places = len(self._requests), len(self._rounds), len(self.sampler.samples)
            number = len(loads) + 1
            held = self.hold(key, loaded, window, range(number, number + 1), "search", f"run {run}")
            if window.targets:
                self._rounds[-1]["met_targets"] = False
            loads.append((held, *places))
            return held

        found = find_capacity(cell, hold, say)
        _, table, row, first_sample = next(load for load in loads if load[0] is found.trial)
        self._requests[table] = self._requests[table].with_columns(
            pl.col("phase").replace("search", "measured")
        )
        self._rounds[row] |= {
            "phase": "measured",
            "met_targets": found.is_met,
            "saturated_per_s": found.saturated_per_s,
        }
        for sample in self.sampler.samples[first_sample:]:
            if (sample["phase"], sample["round"]) == ("search", self._rounds[row]["round"]):
                sample["phase"] = "measured"
        return found

    def _requests_of(self, key: str, cell: Cell, draw: str, count: int | None) -> RoundRequests:
        workload, scale = cell.workload, self.scale(cell.workload)
        if workload.input_tokens and workload.input_tokens.min <= scale.overhead:
            raise InputError(
                f"{cell.name}: the server adds {scale.overhead} tokens of its own to each prompt, "
                f"so input_tokens must be at least {scale.overhead + 1}."
            )
        first = self._sent.get(key, 0)
        self._sent[key] = first + (count or _UNCOUNTED_ROUND)
        return RoundRequests(
            workload,
            scale,
            f"{self.series} {key}",
            f"{self._seed} {draw}",
            first,
            count,
            cell.rate,
            self._own_prompts(workload),
        )

    def _send(
        self, cell: Cell, requests: RoundRequests, load: Load, labels: dict[str, Any]
    ) -> tuple[Round, pl.DataFrame, dict[str, Any]]:
        """Return what the client saw, its table of requests, and a row for the table of rounds."""
        workload = cell.workload
        encode = self._encoder(workload)
        self._flush()
        self.sampler.enter(labels["phase"], labels["cell"], labels["round"])
        before = self._metrics.read()
        self.sampler.sample()
        result = run_round(
            self._address,
            encode,
            replace(load, may_be_empty=workload.stop == "natural"),
            self._tokenizer.count if self._tokenizer else None,
            requests,
            workload.processes,
        )
        self.sampler.sample()
        self.sampler.enter("between")
        after = self._metrics.read()
        counters = {name: after[name] - before.get(name, 0) for name in COUNTERS if name in after}
        row = {"load": cell.rate or cell.concurrency, "template_tokens": requests.scale.overhead}
        timings = requests_table(map(self._redacted, result.outcomes), **labels)
        return result, timings, labels | counters | row | _client_figures(result)

    def _flush(self) -> None:
        if not self.flush_path:
            return
        try:
            # SGLang refuses until it is idle, and waits for that if it is given the time.
            url = self.endpoint.at(self.flush_path).copy_with(params={"timeout": 5})
            self.endpoint.post(url, {}).raise_for_status()
        except httpx.HTTPError:
            raise StepError(
                f"the server refused {self.flush_path}, so speculation could copy earlier answers.",
                FailureKind.REQUESTS,
            ) from None

    def _redacted(self, outcome: Outcome) -> Outcome:
        outcome.error = outcome.error and self._redact(" ".join(plain(outcome.error).split()))
        outcome.finish_reason = outcome.finish_reason and plain(outcome.finish_reason)
        return outcome

    def _own_prompts(self, workload: Workload) -> tuple[Prompt, ...]:
        if not workload.prompts:
            return ()
        key = (workload.prompts, not workload.output_tokens)
        if key not in self._prompts:
            self._prompts[key] = tuple(read_prompts(Path(key[0]), need_lengths=key[1]))
        return self._prompts[key]

    def _load(self, key: str, cell: Cell, workload: Workload, count: int | None) -> Load:
        timeout_s = self.endpoint.timeout_s
        if cell.concurrency is None:
            expected = math.ceil(2 * (cell.rate or 4))
            return Load(
                min(expected, count or expected, _OPEN_LOOP_CONNECTIONS),
                MAX_REQUESTS,
                None,
                timeout_s,
            )
        if count:
            return Load(min(cell.concurrency, count), count, None, timeout_s)
        # Any bodies beyond this guess are written as the round goes.
        guess = 1.5 * self._pace.get(key, cell.concurrency) * (workload.duration_s or 0)
        prepared = min(2 * cell.concurrency + round(guess), MAX_REQUESTS)
        return Load(cell.concurrency, prepared, workload.duration_s, timeout_s)

    def _unbroken(self, cell: Cell, window: Window) -> Load:
        users = cell.concurrency or min(math.ceil(2 * (cell.rate or 1)), _OPEN_LOOP_CONNECTIONS)
        # Requests go on after the window, for about as long as the ramp. Any bodies beyond this
        # guess are written as the load goes.
        timed = math.ceil(users * (window.ramp_s + window.least_s))
        prepared = min(3 * window.ramp_requests + window.requests + timed, MAX_REQUESTS)
        return Load(users, prepared, None, self.endpoint.timeout_s, window=window)


def _wording(workload: Workload) -> str:
    return digest([workload.route, workload.body, workload.stop])


def _share_of(row: dict[str, Any], held: Held, part: dict[str, Any]) -> dict[str, float]:
    """Return one round's share of the totals, which are read only before and after a whole load."""
    is_own = (pl.col("phase") != RAMP) & (pl.col("round") == part["round"])
    tokens = pl.col("output_tokens")
    of_requests, of_tokens = held.requests.select(
        is_own.mean(), tokens.filter(is_own).sum() / tokens.sum().replace(0, None)
    ).row(0)
    return {
        name: row[name] * (of_requests if name == "cache_hit_tokens" else of_tokens or of_requests)
        for name in (*COUNTERS, "client_cpu_s")
        if name in row
    }


def _client_figures(result: Round) -> dict[str, Any]:
    lags = result.lags_ms
    lag_ms = statistics.quantiles(lags, n=4, method="inclusive")[2] if len(lags) > 1 else 0.0
    return {
        "client_cpu_s": result.cpu_s,
        "client_cpu_share": result.cpu_share,
        "client_lag_ms": lag_ms,
    }
