from sql_support import con, registered  # noqa: F401
