rule image:
    """Builds an engine's image, or installs the engine where there are no containers."""
    input:
        study.needs("image"),
    output:
        study.marker("image"),
    log:
        study.log("image"),
    handover: True
    params:
        step=study.command("image"),
    shell:
        STEP


rule model:
    """Fetches a model and records its revision."""
    input:
        study.needs("model"),
    output:
        study.marker("model"),
    log:
        study.log("model"),
    handover: True
    params:
        step=study.command("model"),
    shell:
        STEP


rule compile:
    """Compiles the weights for an engine, into the cache that all studies share."""
    input:
        study.needs("compile"),
    output:
        study.marker("compile"),
    log:
        study.log("compile"),
    handover: True
    params:
        step=study.command("compile"),
    shell:
        STEP
