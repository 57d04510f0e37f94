"""One job of a study, and the groups that the rules fall into."""

from dataclasses import dataclass, field

from enginebench.plan.layout import OUTPUTS
from enginebench.resolve.resolved import ResolvedVariant
from enginebench.runtimes.base import Recipe

PREPARING = ("image", "model", "compile", "tune")
"""These rules fill a cache or a store, and their output is a receipt."""
SERVING = ("measure", "quality")
"""The output of these rules points to a start of a server."""
DERIVED = ("lock", "block", "manifest", "analyse", "plot", "report")
"""The output of these rules follows from the study and from what is stored."""
BOOK_KEEPING = ("resolve", "lock", "block", "manifest")
"""These rules take no time to speak of, so the progress lines leave them out."""


@dataclass
class Job:
    rule: str
    wildcards: dict[str, str]
    label: str
    reason: str | None = None
    """Why the job must run. None for a job whose work is done."""
    seconds: float = 0
    variants: list[str] = field(default_factory=list)
    """The variants that need this job. The job is made for the first."""
    number: int = 0
    """The number of its run or block."""
    recipe: Recipe | None = None
    is_for_draft: bool = False
    """Whether it prepares the model that drafts for its first variant."""
    needs: list["Job"] = field(default_factory=list, repr=False)

    @property
    def outputs(self) -> list[str]:
        return [path.format(**self.wildcards) for path in OUTPUTS[self.rule]]

    def made_for(self, variants: dict[str, ResolvedVariant]) -> ResolvedVariant:
        resolved = variants[self.variants[0]]
        return resolved.draft if self.is_for_draft and resolved.draft else resolved
