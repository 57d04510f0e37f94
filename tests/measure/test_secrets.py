"""What a server prints, and what a matrix holds, reach no file as a secret or a control byte."""

import json
import re
import shlex
from urllib.parse import quote

import pytest

from enginebench.errors import InputError
from enginebench.printable import plain
from enginebench.redaction import Redactor, secrets_in
from enginebench.resolve.load import load_expanded
from enginebench.runtimes.diagnosis import failure_with_log
from enginebench.study.source import parse_source

CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]|\\u00[01]")


@pytest.mark.parametrize("name", ["LICENCE", "SITE"])
@pytest.mark.parametrize("is_from_the_shell", [False, True])
@pytest.mark.parametrize(
    "value",
    ["AB12-C9", "Acme Corp 2027", "ab/cd+ef==", "AB1,CD2", 'say "Zoë"', "line one\nline two"],
)
def test_a_value_of_env_is_hidden_however_a_server_prints_it(
    name, value, is_from_the_shell, monkeypatch
):
    monkeypatch.setenv("MINE", value)
    redact = Redactor(secrets_in({"env": {name: "${MINE}" if is_from_the_shell else value}}))
    coloured = f"{value[:3]}\x1b[1m{value[3:]}"
    for form in (value, repr(value)[1:-1], json.dumps(value)[1:-1], quote(value, ""), coloured):
        assert redact(f"using <{form}>") == "using <[hidden]>"


def test_a_setting_in_env_garbles_neither_names_nor_other_numbers():
    study = {"name": "greedy", "env": {"MODE": "greedy", "SIZE": "131072", "AT": "127.0.0.1"}}
    text = "greedy sent 1310720 bytes to 127.0.0.1"
    assert Redactor(secrets_in(study))(text) == text


def test_a_terminals_sequences_are_removed_whole():
    text = "\x1b]0;title\x07\x1b[?25la\x1b(B\x1b[m\x00b\x9b2J\u202e\tc\r\n"
    assert plain(text) == "ab\tc\n"


def test_a_failed_builds_log_is_shown_without_its_colours():
    assert failure_with_log("Failed.", "\x1b[31merror\x1b[0m\x07").endswith("log:\n    error")


def load(folder, command, **more):
    variant = {"command": f"serve {{port}} {command}", **more}
    workloads = {"w": {"input_tokens": 8, "output_tokens": 8}}
    study = {"model": "Qwen/Qwen3-8B", "variants": {"g": variant}, "workloads": workloads}
    return load_expanded(parse_source(folder / "s.yaml", json.dumps(study)))


@pytest.mark.parametrize("section", ["matrix", "tune"])
@pytest.mark.parametrize(
    ("command", "env", "key", "value"),
    [
        ("--api-key {x}", {}, "x", "swordfish"),
        ("--key={x}", {}, "x", "s3cr3t-value"),
        ("{password}", {}, "password", "swordfish"),
        ("{x}", {}, "x", "--token=s3cr3t-value"),
        ("--from https://me:{x}@example.org", {}, "x", "s3cr3t-value"),
        ("{x}", {}, "x", "sk-0123456789abcdef"),
        ("", {"LICENCE": "{x}"}, "x", "AB12-CD34"),
        ("", {"SITE": "{x}"}, "x", "f3Xk29sLq0Zt81bWn4"),
    ],
)
def test_a_key_in_a_sweep_is_refused_by_name(tmp_path, section, command, env, key, value):
    with pytest.raises(InputError, match=f'variants.g.{section}: "{key}" seems to hold') as raised:
        load(tmp_path, command, env=env, **{section: {key: [value, "other"]}})
    assert value not in str(raised.value)


@pytest.mark.parametrize(
    ("command", "env", "values"),
    [
        ("--cache-key-type {x}", {}, ["bfloat16", "q8_0"]),
        ("--token-budget {x}", {}, [100000, 200000]),
        ("--api-key s3cr3t-value --policy {x}", {}, ["round-robin", "hf_transformers"]),
        ("", {"BACKEND": "{x}"}, ["flash_attention_2", "0123abcd" * 5]),
        ("", {"API_KEY": "{x}"}, ["${FIRST}", "${SECOND}"]),
    ],
)
def test_settings_in_a_matrix_are_not_taken_for_keys(tmp_path, command, env, values):
    study = load(tmp_path, command, env=env, matrix={"x": values}).study
    assert list(study.variants) == [f"g x={value}" for value in values]


def test_what_servers_print_reaches_no_file_with_a_secret_or_a_control_byte(lab):
    def printing(name, *flags):
        said = r"""printf 'with %s, %s \033[31m\007\n' "$SITE" "$OWNER" """
        line = f"{said}; exec {shlex.join(lab.server(name, *flags)['command'])}"
        return {"command": ["sh", "-c", line], "env": {"SITE": "AB/12 C9", "OWNER": "${MINE}"}}

    lab.env["MINE"] = "Acme-27"
    lab.study["variants"] = {"a": printing("a"), "b": printing("b", "--paths", "/none")}
    done = lab.run(status=None, report=True)
    page = (lab.out / "report.html").read_text()
    assert "with [hidden], [hidden]" in page and "HTTP 404: Not Found" in page
    files = [path for path in lab.out.rglob("*") if path.is_file()]
    texts = [path.read_bytes() for path in files if path.suffix not in (".png", ".parquet")]
    for text in [*texts, (done.stdout + done.stderr).encode()]:
        assert b"AB/12" not in text and b"Acme-27" not in text
        assert not CONTROL.search(text)


def test_a_deploy_command_reads_hidden_values_by_name_and_runs_as_printed(lab):
    show = '[ -z "$SHOW" ] || exec printenv SITE DATA AT HERE'
    line = f"{show}; exec {shlex.join(lab.server('a')['command'])}"
    env = {"SITE": "it's $5", "DATA": "${MINE}/x", "AT": "{host}:{port}", "HERE": str(lab.folder)}
    lab.study["variants"] = {"a": {"command": ["sh", "-c", line], "env": env}}
    lab.env["MINE"] = "/a folder"
    lab.drive()
    command = lab.summary["variants"][0]["deploy_command"]
    assert "$5" not in command and "[hidden" not in command
    forgotten = lab.call(["sh", "-c", f"export SHOW=1; {command}"], status=None, cwd="/")
    assert forgotten.returncode and "SITE" in forgotten.stderr and not forgotten.stdout
    lab.env |= {"SHOW": "1", "SITE": env["SITE"], "HERE": env["HERE"]}
    printed = lab.call(["sh", "-c", command], cwd="/").stdout.splitlines()
    assert printed == ["it's $5", "/a folder/x", "127.0.0.1:8000", str(lab.folder)]
