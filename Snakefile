# Runs one study: config/config.yaml, or the file given with --configfile.

from snakemake.utils import min_version

min_version("9.27")


include: "workflow/rules/plan.smk"
include: "workflow/rules/prepare.smk"
include: "workflow/rules/tune.smk"
include: "workflow/rules/resolve.smk"
include: "workflow/rules/measure.smk"
include: "workflow/rules/quality.smk"
include: "workflow/rules/analyse.smk"
include: "workflow/rules/report.smk"


rule all:
    default_target: True
    input:
        study.at("report.html"),
        study.outputs("manifest"),
        study.outputs("analyse"),
        study.outputs("plot"),


onstart:
    study.start()


onsuccess:
    study.finish()
