import json
import resource
import ssl
import subprocess
import sys

import polars as pl
import pytest
import trustme

from enginebench.client.endpoint import tls_context
from tests.standins.server import serving, tokens_of
from tests.support import ENGINEBENCH, message, statuses, write_model

SIZES = ("--input-tokens", 40, "--output-tokens", 6)


@pytest.fixture
def measure(cli):
    def run(server, *flags, sizes=SIZES, model="m", status=0):
        return cli(
            "measure",
            "--url",
            server.url,
            "--model",
            model,
            *sizes,
            *flags,
            "--json",
            status=status,
        )

    return run


def measured(server):
    return [body for body in server.bodies if body["max_tokens"] != 4]


@pytest.mark.parametrize("route", ["completions", "chat"])
def test_prompts_have_the_length_asked_for_with_the_template(measure, route):
    with serving() as server:
        result = measure(
            server, "--route", route, "--concurrency", 2, "--requests", 5, "--warmup", 3
        )
    assert result["requests"] == {"ok": 5, "failed": 0}
    assert (result["input_tokens"], result["output_tokens"]) == (200, 30)
    assert len(measured(server)) == 8
    assert statuses(result)["lengths"] == "pass"
    assert set(result["ttft_ms"]) == {"mean", "p50", "p90", "p95", "p99"}


def test_a_second_command_with_the_same_seed_shares_no_prefix(measure):
    with serving() as server:
        for _ in range(2):
            measure(server, "--concurrency", 4, "--requests", 30)
    openings = [tuple(tokens_of(body["prompt"])[:5]) for body in measured(server)]
    assert len(set(openings)) == len(openings) == 68


@pytest.mark.parametrize("processes", [1, 2])
def test_300_requests_are_in_flight_at_concurrency_300(measure, processes):
    with serving("--gather", 300) as server:
        result = measure(server, "--concurrency", 300, "--warmup", 0, "--processes", processes)
    assert (server.most_in_flight, result["requests"]["ok"]) == (300, 300)


@pytest.mark.parametrize(("hard", "status"), [(64, 2), (4096, 0)])
def test_the_open_file_limit_is_raised_or_named_before_any_request(hard, status):
    with serving() as server:
        done = subprocess.run(
            [
                *ENGINEBENCH,
                "measure",
                "--url",
                server.url,
                "--model",
                "m",
                *map(str, SIZES),
                "--concurrency",
                "100",
            ],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, hard)),
            capture_output=True,
            text=True,
        )
    assert done.returncode == status, done.stderr
    assert ("ulimit -n" in done.stderr and not server.bodies) == bool(status)


def test_short_outputs_fail_the_lengths_check(measure):
    with serving("--most-tokens", 4) as server:
        result = measure(server, status=1)
    assert (result["output_tokens"], statuses(result)["lengths"]) == (4, "fail")
    assert "stop: natural" in message(result, "lengths")


@pytest.mark.parametrize(("tokens", "status"), [(4, "pass"), (0, "warn")])
def test_an_answer_that_may_end_by_itself_is_no_fault(measure, tokens, status):
    with serving("--most-tokens", tokens) as server:
        result = measure(server, "--stop", "natural")
    assert (result["output_tokens"], statuses(result)["lengths"]) == (tokens, status)
    assert result["requests"] == {"ok": 1, "failed": 0}
    assert not any("ignore_eos" in body for body in server.bodies)


def test_what_was_not_measured_is_null(measure):
    with serving("--no-usage") as server:
        result = measure(server)
    assert (
        result["output_tokens"] is result["output_tokens_per_s"] is result["tpot_ms"]["p50"] is None
    )
    assert statuses(result)["lengths"] == "warn"
    assert statuses(result)["roofline"] == "skipped"


@pytest.mark.parametrize(
    ("evidence", "words"),
    [("reported", "server reports"), ("counters", "counters"), ("silent", "a fresh prompt takes")],
)
def test_each_kind_of_evidence_alone_catches_a_cache(measure, evidence, words):
    with serving("--cache", evidence, "--ttft-ms", 150) as server:
        result = measure(server, "--requests", 3, "--repeat-prompt", status=1)
    assert statuses(result)["cache"] == "fail"
    assert words in message(result, "cache")


@pytest.mark.parametrize("flags", [("--route", "chat"), ("--shared-prefix-tokens", 30)])
def test_a_cache_that_serves_only_what_was_meant_passes(measure, flags):
    with serving("--cache", "reported") as server:
        result = measure(server, "--requests", 6, *flags)
    assert result["cached_tokens"] > 0
    assert statuses(result)["cache"] == "pass"


def test_an_impossible_ttft_fails_and_names_the_prefix_cache(measure, tmp_path):
    sizes = ("--input-tokens", 4096, "--output-tokens", 1)
    with serving() as server:
        model = write_model(tmp_path / "qwen")
        result = measure(server, "--hardware", "rtx-3090", sizes=sizes, model=model, status=1)
    assert statuses(result)["roofline"] == "fail"
    assert "prefix cache" in message(result, "roofline")


def test_a_conversation_carries_its_history(measure):
    with serving("--cache", "reported") as server:
        result = measure(server, "--route", "chat", "--turns", 3, "--requests", 2, "--warmup", 0)
    assert [len(body["messages"]) for body in measured(server)] == [1, 3, 5] * 2
    assert measured(server)[1]["messages"][1] == {"role": "assistant", "content": " tok" * 6}
    assert (result["requests"]["ok"], statuses(result)["cache"]) == (6, "pass")


def test_open_loop_and_duration(measure):
    with serving() as server:
        paced = measure(server, "--rate", 50, "--arrival", "constant", "--duration", 0.39)
        timed = measure(server, "--concurrency", 2, "--duration", 0.3)
    assert (paced["requests"]["ok"], paced["window_s"] > 0.38) == (20, True)
    assert timed["requests"]["ok"] > 2
    assert timed["window_s"] > 0.25


def test_the_search_finds_the_load_that_the_server_can_take(measure):
    with serving("--slots", 3, "--ttft-ms", 200) as server:
        flags = ("--slo", "ttft_ms=270", "--search", "concurrency:3-6,trial_requests=12")
        result = measure(server, *flags)
    assert (result["max_load"], result["slo_attainment_pct"]) == (3, 100)
    assert "rough" in message(result, "capacity")


def test_own_prompts_and_traces_are_sent(measure, tmp_path):
    prompts, trace = tmp_path / "p.jsonl", tmp_path / "t.jsonl"
    prompts.write_text('{"prompt": "Why is the sky blue?", "output_tokens": 7}\n')
    rows = [
        {"timestamp": 50 * i, "input_length": 600, "output_length": 3, "hash_ids": [0, i + 1]}
        for i in range(3)
    ]
    trace.write_text("\n".join(map(json.dumps, rows)))
    with serving("--cache", "reported") as server:
        own = measure(server, "--prompts", prompts, "--requests", 2, sizes=())
        assert all(body["prompt"].endswith("Why is the sky blue?") for body in measured(server))
        replayed = measure(server, "--trace", trace, "--warmup", 0, sizes=())
    assert (own["output_tokens"], statuses(own)["cache"]) == (14, "pass")
    assert replayed["input_tokens"] == 1800
    assert 1024 <= replayed["cached_tokens"] < 1030


def test_https_with_a_key_headers_and_body_fields(measure, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("MY_SERVER", "sk-very-secret")
    flags = ("--api-key-env", "MY_SERVER", "--header", "X-Team: a", "--requests", 3)
    flags += ("--body", '{"seed": 7, "ignore_eos": null}')
    with serving("--key", "sk-very-secret", context=context) as server:
        server.url = server.url.replace("http:", "https:")
        tls_context.cache_clear()
        refusal = message(measure(server, *flags, status=1), "errors")
        assert "SSL_CERT_FILE" in refusal and "lower the load" not in refusal
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        tls_context.cache_clear()
        assert measure(server, *flags)["requests"] == {"ok": 3, "failed": 0}
    tls_context.cache_clear()
    assert server.headers[-1]["X-Team"] == "a"
    assert server.bodies[-1]["seed"] == 7
    assert "ignore_eos" not in server.bodies[-1]


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ("/v3", "/v3/completions"),
        ("/v1beta/openai/", "/v1beta/openai/completions"),
        ("/api/chat/completions", "/api/completions"),
        ("/api", "/api/completions"),
        ("/proxy", "/proxy/v1/completions"),
        ("/v2/models/m", "/v2/models/m/v1/completions"),
        ("/v1/chat/completions", "/v1/completions"),
    ],
)
def test_the_path_of_the_address_is_honoured(measure, given, path):
    with serving("--paths", path) as server:
        server.url += given
        assert measure(server)["requests"] == {"ok": 1, "failed": 0}


@pytest.mark.parametrize(
    "flags",
    [
        ("--refuse", "ignore_eos"),
        ("--refuse", "continuous_usage_stats"),
        ("--refuse", "stream_options"),
        ("--refuse", "max_tokens", "temperature", "ignore_eos"),
        ("--ignore", "max_tokens"),
    ],
)
def test_only_what_a_server_refuses_is_changed_and_each_change_is_noted(measure, flags):
    with serving(*flags) as server:
        result = measure(server, "--warmup", 0)
    fields = set(flags[1:])
    assert (result["requests"], result["output_tokens"]) == ({"ok": 1, "failed": 0}, 6)
    notes = [note for note in result["notes"] if note.startswith("The server")]
    noted = [field for field in fields for note in notes if field in note]
    assert len(noted) == len(fields) == len(notes) - 1  # and the model's listed name
    assert {"ignore_eos", "temperature", "stream_options"} - fields <= set(server.bodies[-1])


def test_a_refused_field_of_the_users_own_is_not_dropped(measure):
    with serving("--refuse", "seed") as server:
        result = measure(server, "--body", '{"seed": 1}', status=1)
    assert "--body" in message(result, "errors")


def test_a_server_with_only_the_chat_route_gets_its_flag_named_in_plain_text(measure, tmp_path):
    with serving("--paths", "/v1/chat/completions") as server:
        words = message(measure(server, "--save", tmp_path, status=1), "errors")
    assert "--route chat" in words and "lower the load" not in words
    assert set(pl.read_parquet(tmp_path / "requests.parquet")["error"]) == {"HTTP 404: Not Found"}


def test_a_share_of_failed_requests_may_be_allowed(measure, tmp_path):
    (tmp_path / "fault").write_text("flaky")
    with serving("--fault", tmp_path / "fault") as server:
        result = measure(server, "--requests", 10, "--max-error-pct", 10)
    assert "That is 10%" in message(result, "errors")


@pytest.mark.parametrize("is_own", [False, True])
def test_a_prompt_that_the_server_cuts_fails_and_names_the_context_length(
    measure, tmp_path, is_own
):
    (tmp_path / "p.jsonl").write_text(json.dumps({"prompt": "word " * 1000}))
    prompts = ("--prompts", tmp_path / "p.jsonl") if is_own else ("--input-tokens", 1000)
    with serving("--context", 130) as server:
        result = measure(server, sizes=(*prompts, "--output-tokens", 2), status=1)
    assert statuses(result)["lengths"] == "fail"
    assert "130 tokens" in message(result, "lengths")
    assert "context length" in message(result, "lengths")


@pytest.mark.parametrize(("value", "status"), [("HIT", 1), ("MISS", 0)])
def test_an_answer_from_a_gateways_cache_fails(measure, value, status):
    with serving("--header", "X-Cache", value) as server:
        result = measure(server, status=status)
    assert ("response cache" in message(result, "cache")) == bool(status)


def test_a_buffered_answer_shows_no_tpot(measure):
    with serving("--burst", 99) as server:
        result = measure(
            server, "--requests", 3, sizes=("--input-tokens", 9, "--output-tokens", 40)
        )
    assert set(result["tpot_ms"].values()) == set(result["itl_ms"].values()) == {None}
    assert statuses(result)["stream"] == "warn"


def test_hidden_reasoning_is_noted(measure):
    with serving("--thinking", 30, "--tpot-ms", 3) as server:
        result = measure(server, sizes=("--input-tokens", 9, "--output-tokens", 40))
    assert result["output_tokens"] == 40
    assert any("first token includes the thinking" in note for note in result["notes"])


def test_a_key_that_the_server_echoes_is_hidden(measure, monkeypatch):
    monkeypatch.setenv("MY_SERVER", "sk-wrong-secret")
    with serving("--key", "other") as server:
        result = measure(server, "--api-key-env", "MY_SERVER", status=1)
    assert "wrong key" in message(result, "errors")
    assert "sk-wrong-secret" not in json.dumps(result)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--concurrency", 10**6), "--concurrency: "),
        (("--route", "chats"), 'Did you mean "chat"'),
        (("--rate", 5), "--duration"),
        (("--rate", 0.00001, "--requests", 2), "over a day"),
        (("--search", "rate:0.00001-1", "--slo", "ttft_ms=9", "--requests", 2), "over a day"),
        (("--rate", 0.001, "--requests", 2, "--warmup", 100), "over a day"),
        (("--hardware", "rtx-3900"), 'Did you mean "rtx-'),
        (("--url", "localhost:1"), "http://"),
    ],
)
def test_bad_flags_are_refused_before_any_request(measure, flags, words):
    with serving() as server:
        assert words in measure(server, *flags, status=2)
    assert not server.bodies


@pytest.mark.parametrize("command", ["measure", "roofline", "compare"])
def test_light_commands_import_no_snakemake_and_no_plotting(command):
    program = f"import sys, enginebench.cli.{command}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert not {"snakemake", "plotnine", "matplotlib", "torch"} & set(loaded.split())
