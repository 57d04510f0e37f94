"""Stands in for SGLang 0.5.23's server: its flags and its /server_info."""

import argparse

import standin_server

parser = argparse.ArgumentParser(allow_abbrev=False)
for flag in ("model-path", "served-model-name", "host", "dtype", "quantization"):
    parser.add_argument(f"--{flag}")
for flag in ("port", "context-length", "max-running-requests", "max-prefill-tokens", "tp-size"):
    parser.add_argument(f"--{flag}", type=int)
for flag in ("chunked-prefill-size", "max-total-tokens", "random-seed"):
    parser.add_argument(f"--{flag}", type=int)
parser.add_argument("--mem-fraction-static", type=float)
parser.add_argument("--kv-cache-dtype", choices=["auto", "fp8_e4m3", "fp8_e5m2"])
parser.add_argument("--sampling-defaults", choices=["openai", "model"])
for flag in ("cache-report", "metrics"):
    parser.add_argument(f"--enable-{flag}", action="store_true")
for flag in ("radix-cache", "decode-cuda-graph", "prefill-cuda-graph"):
    parser.add_argument(f"--disable-{flag}", action="store_true")
given = parser.parse_args()

pool_tokens = given.max_total_tokens or 37_000
info = vars(given) | {"version": "0.5.23", "max_total_num_tokens": pool_tokens}
settings = standin_server.options(["--host", given.host, "--port", str(given.port)])
standin_server.main(settings, routes={"/ready": "", "/server_info": info})
