"""One timed run: the rounds of each cell, and then the probes."""

import time
from pathlib import Path

import polars as pl

from enginebench.errors import FailureKind, StepError
from enginebench.measure.host import HostWatch
from enginebench.measure.probes import greedy_outputs, probe_cache
from enginebench.measure.session import Session
from enginebench.measure.start import ServerStart
from enginebench.measure.steady import steady_window
from enginebench.progress import Progress
from enginebench.resolve.spec import RunSpec
from enginebench.results.record import CellRecord
from enginebench.results.store import Store
from enginebench.results.tables import RawTables, raw_table
from enginebench.study.workload import Cell


class ServerRun(ServerStart):
    def __init__(self, spec: RunSpec, progress: Progress) -> None:
        super().__init__(spec, Store(spec.folder), progress)

    def _write(self, folder: Path) -> None:
        self._tables().write(folder)

    def _use_server(self) -> None:
        server, record = self._server, self._record
        workloads = {key: cell.workload for key, cell in self._spec.cells.items()}
        workload = next(iter(workloads.values()))
        session = self._connect(workload)
        self._read_back()
        session.flush_path = self._engine.flush_path(self._variant)
        if self._variant.engine not in (None, "custom"):
            session.tool_fields = self._engine.tool_fields(self._variant)
        pids = server.running.pids() if server.running else None
        self._sampler.server_pids = lambda: pids
        host = HostWatch(pids)
        for key, cell in self._spec.cells.items():
            self._measure_cell(session, key, cell)
        record.other_cores, record.tools_in_prompt = host.other_cores(), session.tools_in_prompt
        if self._spec.purpose == "trial":
            return
        self._sampler.enter("probes")
        self._progress.status("probing the cache")
        record.cache_probe = probe_cache(session, workloads)
        # A server that outlives the run must never see a prompt twice.
        lead = f"{record.sitting} {self._run}" if self._spec.has_live_server else ""
        record.outputs = self._redact(greedy_outputs(session, workload, lead))
        record.outputs_route, record.adaptations = workload.route, session.adaptations

    def _measure_cell(self, session: Session, key: str, cell: Cell) -> None:
        clock, protocol, loaded = time.monotonic(), self._protocol, cell
        numbers = range(protocol.warmup_rounds + 1, protocol.warmup_rounds + protocol.rounds + 1)
        if cell.workload.search:
            self._progress.status(f"{cell.label}: searching for the capacity")
            found = session.search(key, cell, self._run, self._progress.status)
            loaded, rounds = found.cell, self._answered(cell, found.trial.counted)
        elif cell.is_steady:
            self._progress.status(f"{cell.label}: one unbroken load")
            window = steady_window(cell, protocol.warmup_rounds, protocol.rounds)
            held = session.hold(key, cell, window, numbers, "measured")
            rounds = self._answered(cell, held.counted)
        else:
            for number in range(1, protocol.warmup_rounds + 1):
                self._round(session, key, cell, number, "warmup")
            rounds = pl.concat(self._round(session, key, cell, n, "measured") for n in numbers)
        failed = rounds["error"].count()
        seconds = time.monotonic() - clock
        self._record.cells[key] = CellRecord(
            label=cell.label, seconds=seconds, failed=failed, requests=rounds.height
        )
        ttft_ms = rounds.select(pl.col("ttft_ms").mean()).item()
        self._progress.line(
            f"  {loaded.label}: {rounds.height} requests in {seconds:.1f} s"
            + (f", first token after {ttft_ms:,.0f} ms" if ttft_ms else "")
            + (f", {failed} failed" if failed else "")
        )

    def _round(
        self, session: Session, key: str, cell: Cell, number: int, phase: str
    ) -> pl.DataFrame:
        total = self._protocol.warmup_rounds + self._protocol.rounds
        self._progress.status(f"{cell.label}: round {number} of {total} ({phase})")
        return self._answered(cell, session.round(key, cell, number, phase))

    def _answered(self, cell: Cell, requests: pl.DataFrame) -> pl.DataFrame:
        """Return the requests, unless the server has died or answered none of them."""
        if errors := requests["error"].drop_nulls().to_list():
            time.sleep(0.5)  # a dying server closes its connections before it is seen to exit
            self._server.require_alive(f"during {cell.label}")
            if len(errors) == requests.height:
                message = f"every request of {cell.label} failed: {errors[0]}"
                raise StepError(message, FailureKind.REQUESTS)
        return requests

    def _tables(self) -> RawTables:
        if self._session:
            return self._session.tables()
        return RawTables(
            raw_table("requests"),
            raw_table("rounds"),
            raw_table("telemetry", self._sampler.samples),
        )
