rule plot:
    """Draws the plots as SVG and PNG."""
    input:
        study.needs("plot"),
    output:
        study.marker("plot"),
    log:
        study.log("plot"),
    handover: True
    params:
        step=study.command("plot"),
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
    handover: True
    params:
        step=study.command("report"),
    shell:
        STEP
