"""A finished build in use: its transform and its rows."""
