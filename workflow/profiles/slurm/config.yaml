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
  # Not an MPI job, but this makes the executor skip `srun`, which would hold it to one core.
  mpi: "'none'"
  tasks: 1
  mem_mb: 0
