"""An earlier build as input."""
