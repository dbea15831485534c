"""The configuration: its settings, and how a TOML file becomes them.

Start at `settings.Config`. Each table of the file is a struct, and `loading` reads any of them.

A field's name is the key that users write, so renaming one breaks their files. The `[naming]` and
`[jobs]` rules are also stored by field name, and a sink's settings are digested by it.
"""
