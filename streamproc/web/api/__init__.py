"""The routes that cannot stand beside a query, one module for each subject.

A route is here if it needs the request itself, the `AppContext`, or a package above `queries`.
Every module is imported by `web.discovery`, so a new one needs no registering.
"""
