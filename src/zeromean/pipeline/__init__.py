"""From YAML or Python data to typed stages."""
