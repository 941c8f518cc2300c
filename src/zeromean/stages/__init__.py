"""The built-in stages that compute, each in the module of its name. A module with an underscore holds helpers."""
