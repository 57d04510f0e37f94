# Measurements are sealed in measurements/, where no rule can delete them. A run's output is a
# pointer to them, so a job whose run is stored already starts no server.


rule measure:
    """One fresh start of a variant's server, for the cells of that run that are not stored yet."""
    input:
        variant=study.resolved_variant("measure"),
        searches=study.searches,
        why=study.why("measure"),
    output:
        study.at("steps/runs/{variant}/{run}.json"),
    log:
        study.at("logs/measure/{variant}/{run}.log"),
    wildcard_constraints:
        run=r"[1-9]\d*",
    priority: study.priority("measure")
    threads: WHOLE_MACHINE
    run:
        study.run("measure", wildcards, log)


checkpoint block:
    """Says stop, or which variants run next. A fixed number of runs has only its last block."""
    input:
        runs=study.runs_up_to_block(lambda: checkpoints.block),
        why=study.why("block"),
    output:
        study.at("steps/blocks/{block}.json"),
    log:
        study.at("logs/block/{block}.log"),
    wildcard_constraints:
        block=r"[1-9]\d*",
    priority: study.priority("block")
    run:
        study.run("block", wildcards, log)
