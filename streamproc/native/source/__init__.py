"""The kernel's source. Its imports are relative, since it is compiled under another name.

Under mypyc, `i64` is a machine integer that wraps around, and every index is still checked.
"""
