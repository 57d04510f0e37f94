rule measure:
    """One server run: the cells of that run that are not stored yet."""
    input:
        study.needs("measure"),
    output:
        study.marker("measure"),
    log:
        study.log("measure"),
    params:
        step=study.command("measure"),
    handover: True
    shell:
        STEP
