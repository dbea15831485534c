"""The configuration: its settings, and how a TOML file becomes them."""
