"""How `enginebench run --smoke` ends."""

import json
import zipfile

from enginebench.cli.common import print_json
from enginebench.cli.doctor import machine_report
from enginebench.report.files import read_summary
from enginebench.report.table import Table
from enginebench.report.tables import exit_status
from enginebench.report.terminal import show_checks, show_table
from enginebench.resolve.execution import Execution

_ABOUT_THE_SETUP = ("errors", "backend", "build", "lengths", "cache", "stream")


def show_smoke(execution: Execution, *, as_json: bool) -> int:
    """A few cold requests say nothing of speed, so no figure is shown."""
    folder = execution.folder
    summary = read_summary(folder).as_json()
    checks = [check for check in summary["checks"] if check["name"] in _ABOUT_THE_SETUP]
    bundle = folder / "bug-report.zip"
    with zipfile.ZipFile(bundle, "w", zipfile.ZIP_DEFLATED) as archive:
        runs = [folder / name for run in summary["runs"] for name in run["folders"]]
        kept = [run / name for run in runs for name in ("record.json", "server.log")]
        for path in [folder / "manifest.json", *kept, *(folder / "logs").rglob("*.log")]:
            archive.write(path, path.relative_to(folder))
        archive.writestr("doctor.json", json.dumps(machine_report(), indent=2))
    if as_json:
        kept_keys = ("format", "name", "runs", "variants", "headline", "comparisons")
        print_json(
            {key: summary[key] for key in kept_keys} | {"checks": checks, "bug_report": str(bundle)}
        )
    else:
        rows = [[run["variant"], run["status"], run["startup_s"]] for run in summary["runs"]]
        print()
        show_table(Table("", ["variant", "status", "start-up s"], rows))
        show_checks(checks)
        print(
            "These runs only test the set-up, and their speed does not count. "
            "The images and compiles are kept for the study."
        )
        print(f"To report a bug, attach {bundle}: the logs, the records and what this machine is.")
    return exit_status({"checks": checks})
