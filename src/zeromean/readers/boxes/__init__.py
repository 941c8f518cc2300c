"""Boxes and their classes, from annotation files."""
