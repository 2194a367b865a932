"""From Arrow batches to matrices: the schema, the choice of columns, numbers in text, and groups."""
