# Images, weights and compiles live in caches that all studies share. These rules write receipts.
# A failure goes into its receipt, and costs only the variants that need it.


rule image:
    """Builds an engine's image, or installs the engine where there are no containers."""
    input:
        why=study.why("image"),
    output:
        study.at("steps/images/{image}.json"),
    log:
        study.at("logs/image/{image}.log"),
    priority: study.priority("image")
    threads: WHOLE_MACHINE
    run:
        study.run("image", wildcards, log)


rule model:
    """Fetches a model and records its revision."""
    input:
        why=study.why("model"),
    output:
        study.at("steps/models/{model}.json"),
    log:
        study.at("logs/model/{model}.log"),
    priority: study.priority("model")
    threads: WHOLE_MACHINE
    run:
        study.run("model", wildcards, log)


rule compile:
    """Compiles the weights for an engine: a TensorRT engine, or a GGUF file."""
    input:
        images=study.needs("compile", "image"),
        model=study.needs("compile", "model"),
        why=study.why("compile"),
    output:
        study.at("steps/compiles/{compile}.json"),
    log:
        study.at("logs/compile/{compile}.log"),
    priority: study.priority("compile")
    threads: WHOLE_MACHINE
    run:
        study.run("compile", wildcards, log)
