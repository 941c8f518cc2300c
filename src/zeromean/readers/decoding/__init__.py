"""Turns the file columns of a table into tensors."""
