defaults:
  - default

app_name: replay_study
template: |
  Run DQN over a grid of settings, and store the runs as a study.

    python -m replay_study tau=4 replay.batch_size=64            one run
    python -m replay_study tau=1,4 optimizer.lr=1e-4,1e-3 seeds=30 -m
    python -m replay_study experiment=replay_frequency dry_run=true
    python -m replay_study.figures                               draw and report

  == Groups (group=option) ==

  $APP_CONFIG_GROUPS
  == Keys (key=value, or key=a,b,c to sweep) ==

  $CONFIG
  Use --hydra-help for Hydra's own flags.
