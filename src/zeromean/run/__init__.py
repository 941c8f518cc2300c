"""The runner: one file for each pass, the work files that the passes exchange, and their cache."""
