"""Pictures from folders, archives, Parquet and arrays."""
