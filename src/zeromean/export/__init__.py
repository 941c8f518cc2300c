"""A fitted transform, written for other runtimes."""
