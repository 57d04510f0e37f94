"""Gives our command lines to an engine's own argument parser, from its published wheel.

    python scripts/check_engine_flags.py vllm 0.27.1
    python scripts/check_engine_flags.py sglang 0.5.23

It needs no GPU, but installs several gigabytes into an environment of its own.
"""

import argparse
import json
import subprocess
import sys
import venv
from pathlib import Path

from enginebench.disk import RECEIPT, write_json
from enginebench.engines import engine_of
from enginebench.engines.base import Places
from enginebench.locations import cache_dir
from enginebench.models.library import ModelSource
from enginebench.resolve.load import load_study
from enginebench.study.source import parse_source

_SETTINGS = (
    "{}",
    "{dtype: float16, kv_cache_tokens: 9600, kv_dtype: fp8, quantization: fp8, tensor_parallel: 2}",
    "{prefix_cache: true, cuda_graphs: false, chunked_prefill: false}",
    "{speculation: {method: ngram, tokens: 3}}",
    "{speculation: {method: draft, model: Qwen/Qwen3-0.6B}}",
    "{speculation: {method: eagle3, model: Qwen/Qwen3-0.6B}}",
    "{speculation: mtp}",
)
_PARSERS = {
    "vllm": """
import vllm.platforms
from vllm.platforms.cpu import CpuPlatform
vllm.platforms._current_platform = CpuPlatform()  # building the parser asks for a device
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.utils.argparse_utils import FlexibleArgumentParser
parser = FlexibleArgumentParser()
ServeSubcommand().subparser_init(parser.add_subparsers())
skip = 1

def check(given):  # the parser takes any JSON here, and the engine looks at it later
    import dataclasses, typing
    from vllm.config.speculative import SpeculativeConfig, SpeculativeMethod
    if config := given.speculative_config:
        assert config.keys() <= {field.name for field in dataclasses.fields(SpeculativeConfig)}
        assert config["method"] in typing.get_args(SpeculativeMethod)
""",
    "sglang": """
import argparse
from sglang.srt.server_args import ServerArgs
parser = argparse.ArgumentParser()
ServerArgs.add_cli_args(parser)
skip = 3

def check(given):  # the parser takes any name here, and NEXTN is an alias of EAGLE
    from sglang.srt.speculative.spec_info import SpeculativeAlgorithm
    if name := given.speculative_algorithm:
        SpeculativeAlgorithm.from_string(name.replace("NEXTN", "EAGLE"))
""",
}
_DRIVER = """
import contextlib, io, json, sys
for command in json.loads(sys.argv[1]):
    check(parser.parse_args(command[skip:]))
    print("accepted:", *command)
    with contextlib.redirect_stderr(io.StringIO()), contextlib.suppress(SystemExit):
        parser.parse_args([*command[skip:], "--no-such-flag"])
        raise RuntimeError("this parser accepts anything, so it proves nothing")
"""


def commands(engine: str, version: str) -> list[list[str]]:
    variants = ", ".join(
        f"v{index}: {{engine: {engine}, version: {version}, settings: {settings}}}"
        for index, settings in enumerate(_SETTINGS)
    )
    workloads = "{w: {input_tokens: 8, output_tokens: 8}}"
    text = f"{{model: Qwen/Qwen3-8B, variants: {{{variants}}}, workloads: {workloads}}}"
    study = load_study(parse_source(Path("flags.yaml"), text))
    shape = ModelSource(study.model).offline_shape()
    launches = []
    for variant in study.variants.values():
        speculation = variant.settings.speculation
        draft = Path("/draft") if speculation and speculation.model else None
        places = Places(Path("/model"), Path("/scratch"), port=8000, draft=draft)
        launches.append(engine_of(variant).launch(variant, places, shape))
    return [launch.command for launch in launches]


def install(folder: Path, requirement: str) -> None:
    """A GPU kernel package that cannot be had here is left out; the parsers do not need one."""
    venv.create(folder, with_pip=True)
    pip = [str(folder / "bin/python"), "-m", "pip", "install", "--quiet"]
    subprocess.run([*pip, "uv"], check=True)
    uv = [str(folder / "bin/uv"), "pip", "install", "--python", str(folder / "bin/python"), "-q"]
    if subprocess.run([*uv, requirement], check=False).returncode == 0:
        return
    subprocess.run([*uv, "--no-deps", requirement], check=True)
    name = requirement.partition("==")[0]
    listing = f"import importlib.metadata as m; print(*m.requires({name!r}), sep='\\n')"
    needed = subprocess.check_output([folder / "bin/python", "-c", listing], text=True).splitlines()
    available = [
        line
        for line in needed
        if "extra ==" not in line
        and subprocess.run([*uv, "--dry-run", line], capture_output=True).returncode == 0
    ]
    subprocess.run([*uv, *available], check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=list(_PARSERS))
    parser.add_argument("version")
    parser.add_argument("--environment", type=Path, help="one that has the engine already")
    arguments = parser.parse_args()
    engine, version = arguments.engine, arguments.version
    folder = arguments.environment or cache_dir() / "environments" / f"{engine}-{version}-parser"
    if not (arguments.environment or (folder / RECEIPT).exists()):
        install(folder, f"{engine}=={version}")
        write_json(folder / RECEIPT, {"label": f"{engine} {version} parser"})
    program = _PARSERS[engine] + _DRIVER
    check = [folder / "bin/python", "-P", "-c", program, json.dumps(commands(engine, version))]
    return subprocess.run(check, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
