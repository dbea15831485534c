"""SQL as a format. Only this package imports sqlglot."""
