"""Reads a pipeline, from YAML or Python data, into typed stages. `reader` is the entry point."""
