rule measure:
    """One server run: the cells of that run that are not stored yet."""
    input:
        study.needs("measure"),
    output:
        study.marker("measure"),
    log:
        study.log("measure"),
    handover: True
    params:
        step=study.command("measure"),
    shell:
        STEP
