"""Questions about the ops of one run."""
