"""A stand-in inference server. It counts a word or a punctuation mark as one token."""

import argparse
import contextlib
import itertools
import json
import math
import os
import re
import sys
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TEMPLATE_TOKENS, PROBE_TOKENS = 7, 4


def options(words=()):
    parser = argparse.ArgumentParser()
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--ttft-ms", type=float, default=2)
    parser.add_argument("--tpot-ms", type=float, default=1)
    parser.add_argument("--slots", type=int, default=10_000)
    parser.add_argument("--cache", choices=["reported", "counters", "silent"])
    parser.add_argument("--word", default="tok")
    parser.add_argument("--most-tokens", type=int, default=10**9)
    parser.add_argument("--no-usage", action="store_true")
    parser.add_argument("--gather", type=int, default=0, help="hold answers until so many wait")
    parser.add_argument("--burst", type=int, default=1, help="release so many chunks at a time")
    parser.add_argument("--thinking", type=int, default=0, help="tokens counted but not sent")
    parser.add_argument("--context", type=int, help="cut prompts to this length")
    parser.add_argument("--reasoning", type=int, default=0, help="tokens sent as reasoning_content")
    parser.add_argument("--varied", type=int, default=0, help="tokens that depend on the prompt")
    parser.add_argument("--id", help="of every answer")
    parser.add_argument("--refuse", nargs="+", default=[], help="fields that get a 422")
    parser.add_argument("--ignore", help="a field that has no effect")
    parser.add_argument("--paths", nargs="+", help="the only ones that take a POST")
    parser.add_argument("--header", nargs=2, help="added to each answer")
    parser.add_argument("--parts-at", type=int, help="the token from which a whole answer differs")
    parser.add_argument("--template-tokens", type=int, default=TEMPLATE_TOKENS)
    parser.add_argument("--accepts", type=float, help="the share of tokens that it says it drafted")
    parser.add_argument("--memory", type=int, default=0, help="it runs out of that above 100")
    parser.add_argument(
        "--tools",
        choices=["shown", "ignored", "refused", "only-with-none", "dropped-by-none"],
        default="shown",
        help="what becomes of a request's tools; `none` is its tool_choice",
    )
    parser.add_argument("--quotes", help="refuse and quote each request that holds this word")
    parser.add_argument("--key")
    parser.add_argument("--journal", type=Path, help="gets a line per start and per request")
    parser.add_argument("--name", default="")
    parser.add_argument("--fault", type=Path, help="while this file exists, it names a fault")
    return parser.parse_args(words)


def tokens_of(text):
    return re.findall(r"\w+|\S", text)


def said_in(message):
    content = message.get("content") or ""
    if isinstance(content, list):
        content = " ".join(part.get("text", "") for part in content)
    calls = [json.dumps(call["function"]) for call in message.get("tool_calls") or ()]
    return " ".join([content, *calls])


def text_of(body, shows_tools=True):
    """As in most chat templates, the tools follow the system prompt."""
    if body.get("prompt"):
        return body["prompt"]
    texts = [said_in(message) for message in body["messages"]]
    if shows_tools and body.get("tools"):
        texts.insert(int(body["messages"][0]["role"] == "system"), json.dumps(body["tools"]))
    return " ".join(texts)


class Server(ThreadingHTTPServer):
    request_queue_size = 4096

    def __init__(self, settings, routes=None, fields=None):
        super().__init__((settings.host, settings.port), Handler)
        self.settings, self.routes, self.fields = settings, routes or {}, fields
        self.slots, self.lock = threading.Semaphore(settings.slots), threading.Lock()
        self.bodies, self.headers, self.prompts = [], [], []
        self.hit_tokens = self.decoded = self.in_flight = self.most_in_flight = 0
        self.url = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, *_):
        """Clients hang up on purpose."""

    def cached(self, words):
        shared = (
            sum(itertools.takewhile(bool, map(str.__eq__, words, old))) for old in self.prompts
        )
        hit = min(max(shared, default=0), len(words) - 1) if self.settings.cache else 0
        self.prompts.append(words)
        self.hit_tokens += hit
        return hit


def note(settings, **entry):
    if settings.journal:
        with settings.journal.open("a") as journal:
            journal.write(json.dumps({"name": settings.name, **entry}) + "\n")


def fault(settings):
    return settings.fault.read_text() if settings.fault and settings.fault.exists() else None


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, value):
        body = (value if isinstance(value, str) else json.dumps(value)).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        server = self.server
        routes = {"/health": "", "/v1/models": {"data": [{"id": "served"}]}}
        if server.settings.cache == "counters":
            routes["/metrics"] = (
                f'vllm:prefix_cache_hits_total{{engine="0"}} {server.hit_tokens}.0\n'
                f'vllm:num_requests_waiting{{engine="0"}} {server.in_flight}.0\n'
            )
        if share := server.settings.accepts:
            routes["/metrics"] = (
                f"vllm:spec_decode_num_draft_tokens_total {server.decoded}\n"
                f"vllm:spec_decode_num_accepted_tokens_total {server.decoded * share}\n"
            )
        found = (routes | server.routes).get(self.path)
        self.answer(404 if found is None else 200, found or "")

    def do_POST(self):
        server, settings = self.server, self.server.settings
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        given = self.headers["Authorization"]
        if settings.key and given != f"Bearer {settings.key}":
            return self.answer(401, {"error": {"message": f"wrong key: {given}"}})
        if settings.paths and self.path not in settings.paths:
            return self.answer(404, "\x1b[31mNot\x07 Found\x1b[0m")
        if {*body, *body.get("stream_options", ())} & set(settings.refuse):
            return self.answer(422, {"detail": "unexpected fields"})
        if server.fields and (unknown := body.keys() - server.fields):
            return self.answer(400, {"object": "error", "message": f"extra fields {unknown}"})
        may_call = body.get("tool_choice") != "none"
        is_refused = settings.tools == "refused" or (
            settings.tools == "only-with-none" and may_call
        )
        if body.get("tools") and is_refused:
            return self.answer(400, {"error": {"message": "this server does not support tools"}})
        is_dropped = settings.tools == "dropped-by-none" and not may_call
        text = text_of(body, shows_tools=settings.tools != "ignored" and not is_dropped)
        if settings.quotes and settings.quotes in text:
            words = f"the request exceeds the context length: {body.get('messages', text)}"
            print(words, flush=True)
            return self.answer(400, {"error": {"message": words}})
        words = ["<t>"] * settings.template_tokens * ("messages" in body) + tokens_of(text)
        words = words[: settings.context]
        body.pop(settings.ignore, None)
        body.setdefault("max_tokens", body.get("max_completion_tokens", 20))
        with server.lock:
            server.bodies.append(body)
            server.headers.append(dict(self.headers))
            cached = server.cached(words)
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        note(settings, event="request", prompt=text, max_tokens=body["max_tokens"])
        try:
            with server.slots:
                if not body.get("stream"):
                    return self.whole(body, len(words))
                return self.stream(body, len(words), cached)
        finally:
            with server.lock:
                server.in_flight -= 1

    def whole(self, body, prompt_tokens):
        settings = self.server.settings
        if fault(settings) == "no-answers":
            os._exit(9)
        at = body["max_tokens"] if settings.parts_at is None else settings.parts_at
        words = [" tok" if index < at else " odd" for index in range(body["max_tokens"])]
        choice = {"message": {"content": "".join(words)}, "finish_reason": "length"}
        if body.get("logprobs"):
            other = {" tok": " odd", " odd": " tok"}
            tops = [[(word, 0.75), (other[word], 0.25)] for word in words]
            tops = [[{"token": t, "logprob": math.log(p)} for t, p in top] for top in tops]
            choice["logprobs"] = {"content": [top[0] | {"top_logprobs": top} for top in tops]}
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": len(words)}
        return self.answer(200, {"choices": [choice], "usage": usage})

    def stream(self, body, prompt_tokens, cached):
        settings = self.server.settings
        # The first three requests are the start-up request and the calibration.
        trouble = fault(settings) if len(self.server.bodies) > 3 else None
        if trouble == "flaky" and len(self.server.bodies) == 5:
            return self.answer(503, {"error": {"message": "overloaded"}})
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        if settings.header:
            self.send_header(*settings.header)
        self.end_headers()
        deadline = time.monotonic() + 10 * (body["max_tokens"] != PROBE_TOKENS)
        while self.server.most_in_flight < settings.gather and time.monotonic() < deadline:
            time.sleep(0.1)
        if trouble == "hang":
            time.sleep(600)
        time.sleep(settings.ttft_ms / 1000 * (1 - cached / prompt_tokens))
        count = min(body["max_tokens"], settings.most_tokens)
        self.server.decoded += count - 1
        # The first line of a prompt from a file is not the user's, and changes no answer.
        seed = zlib.crc32(text_of(body).partition("\n")[2].encode())
        thinking, held = min(settings.thinking, count), []
        time.sleep(settings.tpot_ms / 1000 * thinking)
        for index in range(thinking, count):
            word = f" w{seed + index}" if index < settings.varied else f" {settings.word}"
            field = "reasoning_content" if index < settings.reasoning else "content"
            choice = {"delta": {field: word}} if "messages" in body else {"text": word}
            time.sleep(settings.tpot_ms / 1000 * (index > thinking))
            reason = "length" if index == body["max_tokens"] - 1 else None
            held.append({"id": settings.id, "choices": [choice | {"finish_reason": reason}]})
            if len(held) == settings.burst or index == count - 1:
                while held:
                    self.event(held.pop(0))
            if trouble == "die":
                print("fatal: the stand-in fell over", flush=True)
                os._exit(9)
        if count < body["max_tokens"]:
            self.event({"choices": [{"text": "", "finish_reason": "stop"}]})
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": count}
        if thinking:
            usage["completion_tokens_details"] = {"reasoning_tokens": thinking}
        if settings.cache == "reported":
            usage["prompt_tokens_details"] = {"cached_tokens": cached}
        if not settings.no_usage:
            self.event({"choices": [], "usage": usage})
        self.event("[DONE]")
        return self.wfile.write(b"0\r\n\r\n")

    def event(self, value):
        data = f"data: {value if isinstance(value, str) else json.dumps(value)}\n\n".encode()
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))


@contextlib.contextmanager
def in_background(server):
    """Any `socketserver` server, for the length of a `with` block."""
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def serving(*words, context=None):
    server = Server(options([str(word) for word in words]))
    if context:
        server.socket = context.wrap_socket(server.socket, server_side=True)
    return in_background(server)


def main(settings, **more):
    environment = {name: os.environ.get(name) for name in ("HF_TOKEN", "OMP_NUM_THREADS")}
    note(settings, event="start", pid=os.getpid(), port=settings.port, env=environment)
    print("stand-in starting with", *sys.argv[1:], flush=True)
    if fault(settings) == "exit" or settings.memory > 100:
        sys.exit("CUDA error: out of memory <b>now</b>")
    if fault(settings) == "never-ready":
        time.sleep(600)
    Server(settings, **more).serve_forever()


if __name__ == "__main__":
    main(options(sys.argv[1:]))
