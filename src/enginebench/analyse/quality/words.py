"""What is said of the answers, beside the speed."""

from enginebench.analyse.quality.report import Agreement, QualityReport

LOSSY = ("model", "revision", "quantization", "dtype", "kv_dtype")
"""The settings that change the weights or the cache's type."""


def agreement_texts(figures: Agreement) -> tuple[str, str]:
    """The value and its interval. Only a whole agreement reads as 100."""
    value, low = (
        "100" if share == 100 else f"{min(share or 0, 99.9):.1f}"
        for share in (figures.agreement_pct, figures.low_pct)
    )
    return value, f"{low} to {figures.high_pct:.1f}".replace("100.0", "100")


def clause(report: QualityReport, *, names_baseline: bool = False) -> str:
    """Of the candidate's answers, to follow a sentence on its speed."""
    whose = f"the answers of {report.candidate}"
    same = f" as those of {report.baseline}" * names_baseline
    other = f" from those of {report.baseline}" * names_baseline
    if report.agreement_pct is None:
        return f"{whose} could not be compared{marks_clause(report)}, since {report.cause}"
    value, span = agreement_texts(report)
    figures = f"{value}% of tokens agree ({span})"
    if report.not_greedy and report.verdict != "same":
        figures += (
            f", but {' and '.join(report.not_greedy)} did not always pick the likeliest token"
        )
    if report.verdict == "same":
        return f"{whose} are the same{same}: {figures}{marks_clause(report)}"
    if report.verdict == "differs":
        return f"{whose} differ{other}: {figures}{marks_clause(report)}"
    doubt = f", and {report.cause}" if report.cause else ""
    return f"{whose} may differ{other}: {figures}{doubt}{marks_clause(report)}"


def marks_clause(report: QualityReport) -> str:
    if not (marks := report.marks):
        return ""
    shares = f"{marks.candidate_right_pct:.0f}% right against {marks.baseline_right_pct:.0f}%"
    if marks.candidate_unread or marks.baseline_unread:
        unread = f"{marks.candidate_unread} against {marks.baseline_unread}"
        shares += f" ({unread} of {marks.marked} could not be read)"
    if marks.verdict == "indistinguishable":
        return f", with {shares}, which is too close to call"
    return f", and they are {marks.verdict}, with {shares}"


def with_quality(sentence: str, report: QualityReport, *, names_baseline: bool = False) -> str:
    return f"{sentence.removesuffix('.')}; {clause(report, names_baseline=names_baseline)}."
