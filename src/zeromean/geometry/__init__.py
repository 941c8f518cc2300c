"""Resizes, crops and turns pixels, masks and boxes. It reads and writes no file."""
