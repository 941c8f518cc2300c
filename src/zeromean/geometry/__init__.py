"""Carries out warps on pixels, masks and boxes. It reads and writes no file."""
