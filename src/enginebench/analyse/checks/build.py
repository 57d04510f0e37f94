"""Does the engine's build use the processor or the GPU fully?"""

from collections.abc import Iterator

from enginebench.analyse.checks.backend import judged_records
from enginebench.analyse.checks.finding import Finding, Status
from enginebench.analyse.evidence import Evidence
from enginebench.engines.build import Build

_WHOLE_PCT = 99.5


def build(evidence: Evidence) -> Iterator[Finding]:
    for variant in evidence.variants:
        builds = [record.build for record in judged_records(evidence, variant)] or [None]
        own = evidence.study.variants.get(variant) if evidence.study else None
        gpu_layers = own.settings.gpu_layers if own else None
        for status, message in dict.fromkeys(judge_build(one, gpu_layers) for one in builds):
            yield Finding(status, message, variant)


def judge_build(build: Build | None, gpu_layers: int | None) -> tuple[Status, str]:
    if build and gpu_layers is not None:
        return _in_part(build.gpu_share_pct, gpu_layers)
    if build and build.device == "cuda":
        return _on_a_gpu(build.gpu_share_pct)
    if build and build.vector_units is not None:
        return _on_a_cpu(build.vector_units, build.offered_units)
    return "skipped", "not checked: the server does not say what it computes with."


def _on_a_gpu(share_pct: float | None) -> tuple[Status, str]:
    if share_pct is None:
        return "warn", "nothing shows that the model is on the GPU. See the server's log."
    if share_pct == 0:
        return "fail", (
            "the study asks for `device: cuda`, but the server put none of the model on the GPU. "
            "Look in its log for why it found no GPU; to measure the CPU, set `device: cpu`."
        )
    if share_pct < _WHOLE_PCT:
        return "warn", (
            f"only {share_pct:.0f}% of the model is on the GPU, and the rest runs on the CPU, far "
            "more slowly. Check the image and `args`, lower context_length or max_batch_size, "
            "or quantise."
        )
    return "pass", "the whole model is on the GPU."


def _in_part(share_pct: float | None, layers: int) -> tuple[Status, str]:
    if layers and not share_pct:
        return _on_a_gpu(share_pct)
    return "pass", f"with gpu_layers {layers}, {share_pct or 0:.0f}% of the model is on the GPU."


def _on_a_cpu(used: list[str], offered: list[str]) -> tuple[Status, str]:
    unused = [unit for unit in offered if unit not in used]
    if used and not unused:
        return "pass", f"it computes with {', '.join(used)}."
    what = f"the processor's {', '.join(unused)}" if unused else "all vector units"
    return "warn", (
        f"its build leaves {what} unused, so it can be several times slower than the engine really "
        "is, and may rank quantisations wrongly. Use a build made for this processor: for "
        "llama.cpp, leave `version` out and use Docker."
    )
