"""Turning PostgreSQL's logs and warehouses' query histories into records of the SQL format.

Start at `reader`. `rows` cuts a file into rows, which `postgres` and `histories` read as queries.
`spool` puts those in order, `transactions` finds out which of PostgreSQL's took effect, and
`sessions` joins the ones that depend on each other, going by what `outline` sees in their text.
`dbt_nodes` knows what dbt sends for a node.
"""
