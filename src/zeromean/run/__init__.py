"""Tasks, engines, the work folder and publishing."""
