"""Statistics on bare arrays: arrays in, small records out."""
