"""The few figures that enginebench takes from an engine's /metrics."""

import math
import re

from enginebench.client.endpoint import Endpoint
from enginebench.engines import all_engines

GAUGES = ("queued", "running", "kv_use")


class EngineMetrics:
    """Knows every engine's names, so it works for servers that we did not start as well."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._meanings = {name: key for e in all_engines() for key, name in e.metrics.items()}
        names = "|".join(map(re.escape, self._meanings))
        # One pattern over the text: a full parser would hold up the client for milliseconds.
        self._line = re.compile(rf"^({names})(?:\{{.*\}})? +([-+\d.eE]+)", re.MULTILINE)
        self._is_offered = True
        self._is_offered = bool(self.read())

    def read(self) -> dict[str, float]:
        response = self._endpoint.get("/metrics", timeout_s=2) if self._is_offered else None
        values: dict[str, float] = {}
        for name, text in self._line.findall(response.text if response else ""):
            key = self._meanings[name]
            try:
                value = float(text)
            except ValueError:
                continue
            if math.isfinite(value):
                earlier = values.get(key, 0)
                values[key] = max(earlier, value) if key == "kv_use" else earlier + value
        return values
