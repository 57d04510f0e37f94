"""`--cluster slurm` through Snakemake's real executor, with stand-ins for Slurm's commands."""

import json
import os
import sys
from pathlib import Path

from tests.support import STANDINS


def test_a_job_gets_the_whole_node_and_runs_from_a_path_with_a_space(lab):
    python = Path(sys.executable)
    (environment := lab.folder / "my env").symlink_to(python.parents[1])
    lab.env = {
        "PATH": f"{STANDINS / 'slurm'}:{os.environ['PATH']}",
        "SLURM_STANDIN": str(lab.folder),
    }
    lab.path = lab.folder / "Zoë's study.yaml"
    del lab.study["variants"]["b"]
    title = "Zoë's $HOME"
    command = [environment / "bin" / python.name, "-m", "enginebench", "run", lab.path]
    command += ["--no-report", "--cluster", "slurm", "--"]
    command += ["--slurm-init-seconds-before-status-checks", "1"]
    done = lab.call([*command, "--config", f'report={{title: "{title}"}}'], status=None)
    assert done.returncode == 0, done.stderr + (lab.folder / "log").read_text()
    asked = (lab.folder / "asked").read_text()
    assert asked.startswith("memory=0 ")
    assert "--exclusive" in asked and "--mem" not in asked and "my env" in asked
    assert lab.new_starts() == ["a"]
    assert json.loads((lab.out / "manifest.json").read_text())["study"]["report"]["title"] == title
