"""The words that every other package shares: batches, columns, the stage contracts, errors."""
