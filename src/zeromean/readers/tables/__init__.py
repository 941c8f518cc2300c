"""Tables from CSV, JSON Lines, Excel and Parquet."""
