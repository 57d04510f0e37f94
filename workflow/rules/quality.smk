# Answers are sealed in answers/, as measurements are. A failure is stored too, and stops nothing.


rule quality:
    """One untimed start of a variant's server, for its greedy answers. A baseline has two."""
    input:
        variant=study.resolved_variant("quality"),
        why=study.why("quality"),
    output:
        study.at("steps/answers/{variant}/{run}.json"),
    log:
        study.at("logs/quality/{variant}/{run}.log"),
    wildcard_constraints:
        run=r"[12]",
    priority: study.priority("quality")
    threads: WHOLE_MACHINE
    run:
        study.run("quality", wildcards, log)
