# A run depends on its own variant's file and not on the lock, so an edit to one variant schedules
# no run of another.


rule resolve:
    """Writes down what a variant runs on: its settings, image, weights and start command."""
    input:
        images=study.needs("resolve", "image"),
        model=study.needs("resolve", "model"),
        compiled=study.needs("resolve", "compile"),
        searches=study.searches,
        why=study.why("resolve"),
    output:
        study.at("steps/variants/{name}.json"),
    log:
        study.at("logs/resolve/{name}.log"),
    priority: study.priority("resolve")
    threads: WHOLE_MACHINE
    run:
        study.run("resolve", wildcards, log)


rule lock:
    """Gathers everything that the study resolved, so that another machine can reproduce it."""
    input:
        variants=study.resolved_variants,
        manifest=study.at("manifest.json"),
        why=study.why("lock"),
    output:
        report(study.at("study.lock.json"), category="Data"),
    log:
        study.at("logs/lock.log"),
    run:
        study.run("lock", wildcards, log)
