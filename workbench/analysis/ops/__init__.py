"""Questions about the ops of one run. Each function takes a run, or the ops of one that `select` has narrowed."""
