"""The obvious client, httpx with its own pool, to show why the timed stream is below httpx.

python -m benchmarks.plain_httpx URL CONCURRENCY REQUESTS TOKENS OUTPUT
"""

import asyncio
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import httpx


async def _user(client: httpx.AsyncClient, turns: Iterator[int], tokens: int) -> list[list[float]]:
    timings = []
    for _ in turns:
        body = {"prompt": "a " * 64, "max_tokens": tokens, "stream": True}
        start, times = time.perf_counter(), []
        async with client.stream("POST", "/v1/completions", json=body) as response:
            async for line in response.aiter_lines():
                if line.startswith("data: {") and json.loads(line[6:])["choices"]:
                    times.append(time.perf_counter())
        timings.append([1000 * (times[0] - start), 1000 * (times[-1] - times[0]) / (tokens - 1)])
    return timings


async def _main(url: str, concurrency: int, requests: int, tokens: int) -> list[list[float]]:
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=None)
    turns = iter(range(requests))
    async with httpx.AsyncClient(base_url=url, limits=limits, timeout=None) as client:
        users = await asyncio.gather(*(_user(client, turns, tokens) for _ in range(concurrency)))
    return [timing for user in users for timing in user]


if __name__ == "__main__":
    result = asyncio.run(_main(sys.argv[1], *map(int, sys.argv[2:5])))
    Path(sys.argv[5]).write_text(json.dumps(result))
