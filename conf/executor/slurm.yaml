name: slurm
task_minutes: 30
wait: true # false submits, and leaves the tasks to it
kwargs: {} # such as partition, account and time
