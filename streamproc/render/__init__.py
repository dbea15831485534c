"""The graph and its traces in formats that other tools read, one module a format."""
