"""Pure: stages and a schema in, steps and passes out."""
