"""The types and helpers that every other package shares: batches, columns, the stage contracts, errors."""
