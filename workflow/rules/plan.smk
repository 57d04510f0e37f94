from enginebench.workflow.study import StudyWorkflow

study = StudyWorkflow(workflow, config)

# Every rule has an input `why`, and none has `params`. plan/status.py decides whether a job is
# stale, and makes that file new if it is. It also sees what Snakemake cannot, such as an image
# that left Docker, a failed run or an altered file.
#
# The order of the runs is set by priority. As inputs, one run would make the next run again.

WHOLE_MACHINE = 4096  # threads; Snakemake lowers this to what it has, and runs nothing beside it
