rule plot:
    """Draws the plots as SVG and PNG."""
    input:
        study.needs("plot"),
    output:
        study.marker("plot"),
    log:
        study.log("plot"),
    params:
        step=study.command("plot"),
    handover: True
    shell:
        STEP


rule report:
    """Writes report.html."""
    input:
        study.needs("report"),
    output:
        study.marker("report"),
    log:
        study.log("report"),
    params:
        step=study.command("report"),
    handover: True
    shell:
        STEP
