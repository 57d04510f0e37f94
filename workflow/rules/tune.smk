# Trials are sealed in trials/, apart from the runs that count. The receipt names the pick.


rule tune:
    """Searches a variant's settings with short trials. It compiles what they need."""
    input:
        images=study.needs("tune", "image"),
        model=study.needs("tune", "model"),
        why=study.why("tune"),
    output:
        study.at("steps/searches/{variant}.json"),
    log:
        study.at("logs/tune/{variant}.log"),
    priority: study.priority("tune")
    threads: WHOLE_MACHINE
    run:
        study.run("tune", wildcards, log)
