rule analyse:
    """Writes summary.json, runs.csv and the tables."""
    input:
        study.needs("analyse"),
    output:
        study.marker("analyse"),
    log:
        study.log("analyse"),
    handover: True
    params:
        step=study.command("analyse"),
    shell:
        STEP
