"""Many reports from one YAML file, for cron or CI."""
