name: slurm
cluster: slurm     # or local, to try the shards as plain processes
shards: 4
timeout_min: 120   # a shard that runs out of time is queued again
cpus: 8
sbatch: {}         # further options, such as executor.sbatch.partition=gpu
