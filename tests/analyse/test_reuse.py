"""Conversations and prefix caches: their figures, the checks on them, and their report."""

import pytest

from enginebench.analyse.cells import of_cell, row_of
from enginebench.analyse.checks import run_checks
from enginebench.analyse.checks.prompts import prompt_counts
from enginebench.analyse.evidence import Evidence
from enginebench.analyse.reuse import add_reuse, traffic_figures
from enginebench.analyse.summarise import verdicts_on
from enginebench.report.traffic import traffic_lines
from enginebench.results.record import CacheProbe, Observed
from enginebench.results.tables import RawTables, raw_table
from enginebench.study.schema import Comparison, Study

PROMPTS, REUSABLE = (600, 803, 1001), (500, 600, 803)
BEST_PCT = 100 * sum(REUSABLE) / sum(PROMPTS)
WORKS = CacheProbe(tokens=1001, fresh_ms=1011, repeated_ms=10, cached_tokens=1000)
SILENT = WORKS.model_copy(update={"cached_tokens": 0})
NO_CACHE = SILENT.model_copy(update={"repeated_ms": 1000})


def study_of(engine="vllm", **workload):
    return Study.model_validate(
        {
            "name": "s",
            "model": "m",
            "variants": {name: {"engine": engine} for name in "ab"},
            "workloads": {"w": {"sessions": "chats.jsonl"} | workload},
        }
    )


def turns(hits, users=1, prompts=PROMPTS, is_reported=True):
    """Four conversations on a server that computes a token in 1 ms, one request at a time.

    `hits` gives the cached tokens from the conversation's number and the reusable tokens.
    """
    requests, free_s, due_s = [], 0, {}
    for first in range(0, 4, users):
        opened_s = free_s
        for turn, (prompt, reusable) in enumerate(zip(prompts, REUSABLE, strict=True), 1):
            for number in range(first, first + users):
                cached, start_s = hits(number, reusable), due_s.get(number, opened_s)
                first_s = max(start_s, free_s) + (10 + prompt - cached) / 1000
                free_s = first_s + 0.1
                due_s[number] = free_s + 0.05
                requests.append(
                    {"request": number, "turn": turn, "prompt_hash": 10 * number + turn}
                    | {"start_s": start_s, "end_s": free_s, "ttft_ms": 1000 * (first_s - start_s)}
                    | {
                        "input_tokens": prompt,
                        "least_input_tokens": prompt - 50,
                        "output_tokens": 2,
                    }
                    | {"shared_tokens": reusable, "cached_tokens": cached if is_reported else None}
                    | {"counted_by": "server", "itl_ms": [100]}
                )
    return requests


def add_run(evidence, variant, requests, probe=WORKS, counted=None, run=1, **record):
    where = {"cell": "c", "round": 1, "phase": "measured"}
    own = {"started": 0, "window_s": 9, "client_cpu_share": 0.1, "cache_hit_tokens": counted}
    tables = RawTables(
        raw_table("requests", [where | request for request in requests]),
        raw_table("rounds", [where | own]),
        raw_table("telemetry"),
    )
    row = row_of(variant, run, evidence.study.cells[0], of_cell(tables, "c"))
    add_reuse(row, tables.requests, probe)
    evidence.rows.append(row)
    evidence.records.setdefault(variant, []).append(Observed(cache_probe=probe, **record))
    evidence.prompt_counts[variant, row.cell] = [prompt_counts(tables.requests)]
    return row


def judged(requests, engine="vllm", **facts):
    evidence = Evidence([], study=study_of(engine))
    row = add_run(evidence, "a", requests, **facts)
    return row, {check.name: check for check in run_checks(evidence)}


def pair_of(**workload):
    return Evidence([], [Comparison(baseline="a", candidate="b")], study=study_of(**workload))


def all_hit(_, reusable):
    return reusable


def none_hit(*_):
    return 0


def start_hits(*_):
    return 251


def test_honest_reuse_passes_and_gives_the_figures_of_a_conversation():
    row, checks = judged(turns(all_hit))
    assert [checks[name].status for name in ("reuse", "cache", "lengths")] == ["pass"] * 3
    assert (row.cache_hit_pct, row.best_hit_pct) == pytest.approx((BEST_PCT, BEST_PCT))
    assert (row.first_ttft_ms, row.later_ttft_ms) == pytest.approx((110, 210.5))
    assert (row.conversation_s, row.conversation_wait_s) == pytest.approx((0.931, 0.831))
    assert row.computed_tokens == pytest.approx(167)
    assert list(traffic_lines(traffic_figures(row)))[1:] == [
        "A conversation has 3 turns and takes 0.9 s, or 0.8 s without its pauses.",
        "The prefix cache served 79% of the prompt tokens, by the server's count. "
        "The best possible is 79%.",
    ]


def test_a_conversation_that_failed_does_not_shorten_the_mean():
    requests = turns(all_hit)[:-1]
    requests[-1] |= {"error": "refused", "ttft_ms": None}
    assert judged(requests)[0].conversation_s == pytest.approx(0.931)


@pytest.mark.parametrize(
    ("requests", "facts", "cause"),
    [
        (turns(none_hit), {"probe": NO_CACHE, "read_back": {"prefix_cache": False}}, "is off"),
        (turns(none_hit), {"probe": NO_CACHE}, "is likely off"),
        (turns(none_hit), {"probe": NO_CACHE, "read_back": {"prefix_cache": True}}, "the time"),
        (turns(start_hits), {}, "template rewrites the start"),
        (turns(start_hits, 4), {"read_back": {"kv_cache_tokens": 2000}}, "room for 2,000"),
        (turns(lambda number, reusable: reusable * (number % 2), 4), {}, "50% of the requests"),
        (
            turns(start_hits, 4),
            {"engine": "ollama", "read_back": {"max_batch_size": 2}},
            "too few slots: 4 conversations",
        ),
        (
            turns(lambda _, reusable: reusable // 512 * 512),
            {"probe": WORKS.model_copy(update={"cached_tokens": 512})},
            "blocks of 512",
        ),
    ],
)
def test_far_too_few_hits_warn_with_both_shares_and_the_cause(requests, facts, cause):
    row, checks = judged(requests, **facts)
    assert checks["reuse"].status == "warn"
    for words in (f"served {row.cache_hit_pct:.0f}%", "allows 79%", cause):
        assert words in checks["reuse"].message


def test_a_count_that_the_server_leaves_out_is_a_miss():
    requests = turns(lambda number, reusable: reusable * (number % 2))
    for request in requests:
        request["cached_tokens"] = request["cached_tokens"] or None
    assert judged(requests)[0].cache_hit_pct == pytest.approx(BEST_PCT / 2)


def test_the_engines_counters_stand_in_for_usage():
    row, checks = judged(turns(all_hit, is_reported=False), probe=SILENT, counted=4 * sum(REUSABLE))
    assert (row.hits_from, checks["reuse"].status) == ("counters", "pass")
    assert row.cache_hit_pct == pytest.approx(BEST_PCT)


@pytest.mark.parametrize(
    ("hits", "users", "probe", "status"),
    [
        (all_hit, 1, SILENT, "pass"),
        (start_hits, 1, SILENT, "warn"),
        (start_hits, 4, SILENT, "warn"),
        (all_hit, 4, SILENT, "skipped"),
        (none_hit, 4, NO_CACHE, "warn"),
        (all_hit, 1, None, "skipped"),
    ],
)
def test_timing_judges_a_silent_server_and_takes_no_queue_for_a_miss(hits, users, probe, status):
    row, checks = judged(turns(hits, users, is_reported=False), probe=probe)
    assert checks["reuse"].status == status
    if probe and users == 1:
        true_pct = judged(turns(hits))[0].cache_hit_pct
        assert row.cache_hit_pct == pytest.approx(true_pct, abs=12)


def test_the_wait_for_a_request_that_failed_is_not_taken_for_prefill():
    requests = turns(all_hit, 4, is_reported=False)
    for request in requests[::2]:
        request |= {"error": "no text", "ttft_ms": None}
    assert judged(requests, probe=SILENT)[0].cache_hit_high_pct > BEST_PCT - 5


def test_a_cache_that_serves_more_than_the_shared_start_is_still_caught():
    requests = [
        request | {"cached_tokens": request["input_tokens"] - 1} for request in turns(all_hit)
    ]
    assert judged(requests)[1]["cache"].status == "fail"


def test_a_recorded_history_may_shrink_and_a_cut_one_still_fails():
    requests = turns(none_hit, prompts=(600, 2000, 900))
    assert judged(requests)[1]["lengths"].status == "pass"
    requests[1]["input_tokens"] = 1024
    assert "cut 1 of 12 prompts" in judged(requests)[1]["lengths"].message


@pytest.mark.parametrize(
    ("prompts", "has_tools", "words"),
    [((600, 803, 1201), True, "for 3 of 9 requests"), (PROMPTS, False, "b left them out")],
)
def test_prompts_that_differ_get_no_verdict_even_in_a_round_that_ends_by_time(
    prompts, has_tools, words
):
    evidence = pair_of(duration_s=9)
    add_run(evidence, "a", turns(all_hit), tools_in_prompt=True)
    add_run(evidence, "b", turns(all_hit, prompts=prompts)[:9], tools_in_prompt=has_tools)
    verdicts = verdicts_on(evidence)
    assert {result.verdict for result in verdicts.comparisons} == {"invalid"}
    assert words in verdicts.checks_with("fail")[0].message


def test_later_turns_get_a_verdict_of_their_own():
    evidence = pair_of()
    for run in (1, 2, 3):
        add_run(evidence, "a", turns(lambda *_, cached=run: cached), run=run)
        add_run(evidence, "b", turns(lambda _, reusable, less=run: reusable - less), run=run)
    verdicts = verdicts_on(evidence)
    (later,) = (result for result in verdicts.comparisons if result.metric == "later_ttft_ms")
    assert (later.verdict, later.holds_overall) == ("faster", True)
    assert "time to first token in later turns is 76" in verdicts.answer
