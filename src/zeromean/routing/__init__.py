"""The stages that say where rows come from and where they go. They hold options and compute no values."""
