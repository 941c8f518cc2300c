"""The planner: turns stages and a schema into steps and passes. It does no I/O."""
