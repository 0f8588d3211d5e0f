name: slurm
task_minutes: 30
kwargs: {} # such as partition, account and time
