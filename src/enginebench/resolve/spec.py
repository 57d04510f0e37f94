"""A RunSpec: everything that one start of a server needs, and the form in which it is stored."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from enginebench.locations import cache_dir
from enginebench.redaction import Hider, Redactor
from enginebench.resolve import identity
from enginebench.resolve.execution import Execution
from enginebench.resolve.resolved import ResolvedVariant
from enginebench.resolve.watched import contents_of, local_models
from enginebench.results.spec import Purpose, StoredCell, StoredSpec, StoredVariant
from enginebench.study.schema import Protocol, Quality
from enginebench.study.workload import Cell
from enginebench.workloads.questions import Question
from enginebench.workloads.sessions import log_files


class Questions(NamedTuple):
    key: str
    quality: Quality
    asked: list[Question]


@dataclass(frozen=True)
class RunSpec:
    """Studies, trials and `--smoke` all make these, and `measure/` is given nothing else."""

    purpose: Purpose
    resolved: ResolvedVariant
    key: str
    run: int
    protocol: Protocol
    cells: dict[str, Cell]
    """By cell key. Empty where the server is asked `questions` instead."""
    folder: Path
    """The folder that holds the store for this run."""
    contents: dict[Path, str]
    """The hash of each of the user's files as the study began."""
    written_to: tuple[Path, ...]
    """Folders that change as a study runs, and that no hash covers."""
    invocation_id: str
    redact: Redactor
    questions: Questions | None = None
    url_position: int = 0
    """Its place among the variants that are one live server. Each place gets its own prompts."""
    has_live_server: bool = False
    """Whether the study has a `url` variant, which remembers the prompts of earlier runs."""

    @classmethod
    def of(
        cls,
        execution: Execution,
        resolved: ResolvedVariant,
        key: str,
        run: int,
        cells: dict[str, Cell],
    ) -> "RunSpec":
        """Return the spec of a timed run under the study's own protocol."""
        live = {name: v.url for name, v in execution.study.variants.items() if v.url}
        sharing = sorted(name for name, url in live.items() if url == resolved.variant.url)
        return cls(
            purpose="smoke" if execution.is_smoke else "run",
            resolved=resolved,
            key=key,
            run=run,
            protocol=execution.study.protocol,
            cells={key: execution.with_skips(cell) for key, cell in cells.items()},
            folder=execution.folder,
            contents=execution.contents,
            written_to=execution.written_to,
            invocation_id=execution.invocation_id,
            redact=execution.redactor(),
            url_position=sharing.index(resolved.name) if sharing else 0,
            has_live_server=bool(live),
        )

    def edited_files(self) -> list[Path]:
        """Return the files of this run that changed after the study began.

        A run made during an edit may have used either version, so it is not reused.
        """
        sent = [path for cell in self.cells.values() for path in cell.workload.files.values()]
        logs = [Path(c.workload.sessions) for c in self.cells.values() if c.workload.sessions]
        sent += [str(file) for log in logs for file in log_files(log) if file in self.contents]
        if self.questions and self.questions.quality.prompts:
            sent.append(self.questions.quality.prompts)
        models = local_models([self.resolved.variant])
        paths = [*self.resolved.watched, *map(Path, sent), *models]
        present = contents_of(models, paths, self.written_to)
        return [path for path, content in present.items() if content != self.contents[path]]

    def stored(self) -> StoredSpec:
        """Return the form that goes into the record, with no secret and no home path."""
        hide, folder = Hider(), self.resolved.study_folder
        quality = self.questions.quality if self.questions else None
        prompts = quality.prompts if quality else None
        return StoredSpec(
            purpose=self.purpose,
            method=identity.METHOD,
            run=self.run,
            variant=stored_variant(self.resolved, self.key),
            protocol=self.protocol.model_dump(mode="json"),
            cells={
                key: StoredCell(
                    name=cell.name,
                    concurrency=cell.concurrency,
                    rate=cell.rate,
                    workload=portable(hide(cell.workload.model_dump(mode="json")), folder),
                    files={k: self.contents[Path(p)] for k, p in cell.workload.files.items()},
                )
                for key, cell in self.cells.items()
            },
            quality=portable(hide(quality.model_dump(mode="json")), folder) if quality else None,
            quality_prompts=self.contents[Path(prompts)] if prompts else None,
        )


def stored_variant(resolved: ResolvedVariant, key: str | None) -> StoredVariant:
    variant, hide = resolved.variant, Hider()
    is_ours = variant.kind != "running"
    has_command = is_ours and not resolved.is_draft and identity.materials(resolved) is not None
    command = resolved.launch(resolved.placeholder_paths).command if has_command else []
    fields = {
        "variant": hide(variant.model_dump(mode="json", exclude={"price_per_hour"})),
        "compile_inputs": hide(resolved.compile_inputs),
        "command": hide(command),
        "watched": {str(path): content for path, content in resolved.watched.items()},
        "inherited": hide(resolved.inherited, "env"),
    }
    return StoredVariant(
        name=resolved.name,
        key=key,
        runtime=resolved.runtime_name if is_ours else None,
        image_content=resolved.image.content if resolved.image else None,
        weights=resolved.checkpoint.content if resolved.checkpoint else None,
        draft=stored_variant(resolved.draft, None) if resolved.draft else None,
        **portable(fields, resolved.study_folder),
    )


def portable(value: Any, study_folder: Path) -> Any:
    """Shorten the paths in a JSON value, so that none of them names the user.

    For example, `/home/ada/bench/serve.py` becomes `./serve.py` for a study in `/home/ada/bench`.
    """
    roots = {Path.home().resolve(): "~", Path.home(): "~", study_folder: ".", cache_dir(): "CACHE"}
    short = {str(path): name for path, name in roots.items() if path != path.parent}
    longest_first = "|".join(map(re.escape, sorted(short, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w.-])({longest_first})(?![\w.-])")

    def shortened(item: Any) -> Any:
        if isinstance(item, dict):
            return {shortened(key): shortened(inner) for key, inner in item.items()}
        if isinstance(item, list | tuple):
            return list(map(shortened, item))
        return pattern.sub(lambda match: short[match[1]], item) if isinstance(item, str) else item

    return shortened(value)
