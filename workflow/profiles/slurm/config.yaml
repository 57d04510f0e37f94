# One job per study, each holding a whole node. To name a partition or an account, copy this
# folder and add `slurm_partition` or `slurm_account` under default-resources.
executor: slurm
snakefile: workflow/cluster/Snakefile
jobs: 32
keep-going: true
rerun-incomplete: true
nolock: true
latency-wait: 60
slurm-init-seconds-before-status-checks: 10
default-resources:
  slurm_extra: "'--exclusive'"
  # With this key there, the executor skips `srun`, which would hold the study to one core.
  mpi: 0
  # 0 asks for all of the node's memory. Where a cluster forbids that, give a figure.
  mem_mb: 0
