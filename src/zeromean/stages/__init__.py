"""The built-in stages that compute, one a file."""
