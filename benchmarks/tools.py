"""How to run each client, and how to read its TTFT and TPOT for every request, in ms."""

import json
import subprocess
import sys
import venv
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

OURS, FLOOR = "enginebench", "bare-reader"
INPUT_TOKENS = 64
Timings = list[tuple[float, float]]


@dataclass(frozen=True)
class Job:
    url: str
    tokenizer: Path
    concurrency: int
    requests: int
    tokens: int
    folder: Path


@dataclass(frozen=True)
class Tool:
    name: str
    requirement: str | None
    """What pip installs, into an environment of its own."""
    arguments: Callable[[Job], str]
    read: Callable[[Path], Timings]
    env: dict[str, str] = field(default_factory=dict)

    def install(self, environments: Path) -> Path:
        """The folder that holds its programs."""
        if not self.requirement:
            return Path(sys.executable).parent
        folder = environments / self.requirement.replace("[bench]", "").replace("==", "-")
        if not (folder / ".installed").exists():
            venv.create(folder, with_pip=True)
            subprocess.run([folder / "bin/pip", "install", "-q", self.requirement], check=True)
            (folder / ".installed").touch()
        return folder / "bin"


class _Compiled(Tool):
    def install(self, environments: Path) -> Path:
        environments.mkdir(parents=True, exist_ok=True)
        source = Path(__file__).with_name("bare_reader.c")
        subprocess.run(["cc", "-O2", "-o", environments / source.stem, source], check=True)
        return environments


def _ours(job: Job) -> str:
    return (
        f"enginebench measure --url {job.url} --model m --tokenizer {job.tokenizer} --warmup 0 "
        f"--input-tokens {INPUT_TOKENS} --output-tokens {job.tokens} --requests {job.requests} "
        f"--concurrency {job.concurrency} --hardware 1000000,1000000 --save {job.folder}"
    )


def _read_ours(folder: Path) -> Timings:
    return (
        pl.read_parquet(folder / "requests.parquet")
        .select("ttft_ms", "tpot_ms")
        .drop_nulls()
        .rows()
    )


def _vllm(job: Job) -> str:
    return (
        f"vllm bench serve --backend openai --base-url {job.url} --model m "
        f"--tokenizer {job.tokenizer} --dataset-name random --random-input-len {INPUT_TOKENS} "
        f"--random-output-len {job.tokens} --num-prompts {job.requests} "
        f"--max-concurrency {job.concurrency} --disable-tqdm --save-result --save-detailed "
        f"--result-filename {job.folder}/result.json"
    )


def _read_vllm(folder: Path) -> Timings:
    result = json.loads((folder / "result.json").read_text())
    requests = zip(result["ttfts"], result["itls"], result["output_lens"], strict=True)
    return [(1000 * ttft, 1000 * sum(gaps) / (n - 1)) for ttft, gaps, n in requests if n > 1]


def _aiperf(job: Job) -> str:
    return (
        f"aiperf profile --model m --tokenizer {job.tokenizer} --url {job.url} --streaming "
        f"--endpoint-type completions --isl {INPUT_TOKENS} --osl {job.tokens} "
        f"--concurrency {job.concurrency} --request-count {job.requests} --ui-type none "
        f"--no-gpu-telemetry --no-server-metrics --use-server-token-count "
        f"--artifact-dir {job.folder}"
    )


def _read_aiperf(folder: Path) -> Timings:
    lines = (folder / "profile_export.jsonl").read_text().splitlines()
    return [
        (metrics["time_to_first_token"]["value"], metrics["inter_token_latency"]["value"])
        for metrics in (json.loads(line)["metrics"] for line in lines)
        if "inter_token_latency" in metrics
    ]


def _guidellm(job: Job) -> str:
    return (
        f"guidellm run --disable-console --profile kind=concurrent,streams={job.concurrency} "
        f"--backend kind=openai_http,target={job.url},model=m,request_format=/v1/completions "
        f"--constraint kind=max_requests,count={job.requests} "
        f"--tokenizer kind=huggingface_auto,model={job.tokenizer} "
        f"--data kind=synthetic_text,prompt_tokens={INPUT_TOKENS},output_tokens={job.tokens} "
        f"--output kind=json,path={job.folder}/result.json"
    )


def _read_guidellm(folder: Path) -> Timings:
    requests = json.loads((folder / "result.json").read_text())["benchmarks"][0]["requests"]
    return [
        (r["time_to_first_token_ms"], r["inter_token_latency_ms"]) for r in requests["successful"]
    ]


def _httpx(job: Job) -> str:
    script = Path(__file__).with_name("plain_httpx.py")
    return f"python {script} {job.url} {job.concurrency} {job.requests} {job.tokens} {job.folder}/t"


def _bare_reader(job: Job) -> str:
    port = job.url.rpartition(":")[2]
    return f"bare_reader {port} {job.concurrency} {job.requests} {job.tokens} {job.folder}/t"


def _read_bare_reader(folder: Path) -> Timings:
    return pl.read_csv(folder / "t", has_header=False, separator=" ").rows()


TOOLS = [
    Tool(OURS, None, _ours, _read_ours),
    Tool("vllm", "vllm[bench]==0.35.0", _vllm, _read_vllm),
    Tool("vllm-rust", "vllm[bench]==0.35.0", _vllm, _read_vllm, {"VLLM_USE_RUST_BENCH": "1"}),
    Tool("aiperf", "aiperf==0.13.0", _aiperf, _read_aiperf),
    Tool("guidellm", "guidellm==0.8.1", _guidellm, _read_guidellm),
    Tool("httpx", None, _httpx, lambda folder: json.loads((folder / "t").read_text())),
    _Compiled(FLOOR, None, _bare_reader, _read_bare_reader),
]
