# Snakemake reads this by itself. enginebench decides what is stale from content, and holds a
# lock on the machine that the kernel drops when a run is killed.
cores: 1
rerun-triggers: [mtime]
rerun-incomplete: true
nolock: true
scheduler: greedy
