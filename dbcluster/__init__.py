"""Clusters of any shape in DuckDB tables of any size."""
