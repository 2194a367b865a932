"""All that knows DuckDB: the macros, the UDFs under them, and the runs that those share."""
