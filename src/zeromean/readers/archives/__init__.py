"""Zips and tars, read in place."""
