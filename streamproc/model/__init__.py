"""The plain types that pass between stages and are kept in their tables.

Read them in the order in which an event becomes an edge: `records`, `reports`, `claims`,
`messages`, `edges`. What is known of a dataset beside its lineage is in `dataset_facts`.

Most of these types are stored, or sent between workers of different releases. So:

- Every struct declared with `array_like=True` is encoded as an array. Its fields may be renamed,
  but not reordered or removed. Add a field at the end, with a default: an older release skips it.
  Message tags are fixed too, and an older release cannot read a new tag.
- `Parsed` and `EdgeChange` are not arrays, and are not stored as structs. The keys of a record dump
  (`dumps`) and of an edge change's JSON are public.
- Outside this package, these are stored by field name: `LanePosition`, a changelog's `Checkpoint`,
  a backup's `Header`, and the `[naming]` and `[jobs]` rules. To rename such a field, give its
  stored name with `msgspec.field(name=...)`.
- Digests of `Facts`, `Claim`, `Ref`, `Input`, `Dataset`, `Job` and `Link` are stored in keys and
  rows, or are part of the names of jobs and catalog items. A digest covers every nested struct, and
  even a new last field changes it. So these types, and all that they contain, gain no fields.
  `Report` may: see `digest_of_reports`. `Facts` and `Claim` leave out their fields for SQL where
  they have none.
"""
