rule plot:
    """Draws the plots. They follow from the runs alone, so a new title draws none."""
    input:
        runs=study.all_runs(lambda: checkpoints.block),
        answers=study.answers,
        why=study.why("plot"),
    output:
        report(study.outputs("plot"), category="Plots"),
    log:
        study.at("logs/plot.log"),
    run:
        study.run("plot", wildcards, log)


rule report:
    """Writes one page that needs no other file."""
    input:
        summary=study.at("summary.json"),
        plots=study.outputs("plot"),
        why=study.why("report"),
    output:
        report(study.at("report.html"), category="Report"),
    log:
        study.at("logs/report.log"),
    run:
        study.run("report", wildcards, log)
