"""Arrow tables in and out: choosing and reading columns, groups, and models as rows."""
