"""One untimed start of a server, for its greedy answers."""

import time
from dataclasses import asdict, replace
from pathlib import Path

from enginebench.client.greedy import Asker, Reply
from enginebench.client.request import text_of
from enginebench.errors import FailureKind, StepError
from enginebench.measure.start import ServerStart
from enginebench.printable import plain
from enginebench.progress import Progress
from enginebench.resolve.spec import RunSpec
from enginebench.results.answers import AnswerRows
from enginebench.results.record import CellRecord
from enginebench.results.store import Store
from enginebench.study.workload import Workload

_MOST_FAILED_SHARE = 0.25


class AnswerRun(ServerStart):
    """It asks one prompt at a time, since an answer can depend on what shares its batch."""

    def __init__(self, spec: RunSpec, progress: Progress) -> None:
        super().__init__(spec, Store(spec.folder, "answers"), progress)
        self._rows = AnswerRows()

    def _write(self, folder: Path) -> None:
        self._rows.write(folder)

    def _use_server(self) -> None:
        assert self._spec.questions
        key, quality, asked = self._spec.questions
        wording = Workload.model_validate(
            {"input_tokens": 8, "output_tokens": 4, "stop": "natural"}
            | quality.model_dump(include={"route", "body"})
        )
        changes = self._connect(wording).changes_for(wording)
        self._read_back()
        asker = Asker(self._server.endpoint, quality.route, changes, quality.body)
        asker.settle()
        clock, failed = time.monotonic(), 0
        for number, question in enumerate(asked, 1):
            self._progress.status(f"prompt {number} of {len(asked)}")
            reply = self._redacted(asker.ask(question.content, quality.output_tokens))
            prompt = {"prompt": text_of(question.content), "expected": question.expected}
            place = {"number": number, "kind": question.kind, "unmarked": question.unmarked}
            self._rows.append(place | self._redact(prompt) | asdict(reply))
            failed += bool(reply.error)
            if failed > _MOST_FAILED_SHARE * len(asked):
                # A server's message may repeat the prompt.
                why = "" if quality.private else f" The last: {reply.error}"
                raise StepError(f"{failed} of {number} prompts failed.{why}", FailureKind.REQUESTS)
        seconds = time.monotonic() - clock
        self._record.cells[key] = CellRecord(
            label="quality", seconds=seconds, failed=failed, requests=len(asked)
        )
        self._progress.line(
            f"  {len(asked)} prompts in {seconds:.1f} s" + (f", {failed} failed" if failed else "")
        )

    def _redacted(self, reply: Reply) -> Reply:
        text, reasoning = self._redact([reply.text, reply.reasoning])
        if (text, reasoning) != (reply.text, reply.reasoning):  # its tokens would spell the secret
            reply = replace(reply, tokens=[], top_tokens=[], top_logprobs=[])
        error = reply.error and self._redact(" ".join(plain(reply.error).split()))
        return replace(reply, text=text, reasoning=reasoning, error=error)
