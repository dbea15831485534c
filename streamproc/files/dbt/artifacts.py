"""The fields that are read of dbt's manifest, catalog and run results. The rest is skipped."""

from typing import Any

from msgspec import Struct, field


class Metadata(Struct):
    """Which command of dbt wrote an artifact, and when."""

    generated_at: str
    invocation_id: str | None = None
    adapter_type: str | None = None
    project_name: str | None = None


class Hook(Struct):
    """SQL that runs before or after a model. The manifest has it only as a template."""

    sql: str


class NodeConfig(Struct):
    """A node's settings. They are loosely typed, since packages add settings of any type."""

    enabled: Any = True
    materialized: Any = None
    where: Any = None
    meta: Any = None
    tags: Any = None
    group: Any = None
    pre_hook: list[Hook] | None = field(default=None, name="pre-hook")
    post_hook: list[Hook] | None = field(default=None, name="post-hook")
    snapshot_meta_column_names: dict[str, str | None] | None = None
    hard_deletes: Any = None
    invalidate_hard_deletes: Any = None
    unique_key: Any = None
    incremental_strategy: Any = None
    incremental_predicates: Any = None
    merge_update_columns: Any = None
    merge_exclude_columns: Any = None
    on_schema_change: Any = None
    event_time: Any = None
    lookback: Any = None
    strategy: Any = None
    updated_at: Any = None
    check_cols: Any = None
    column_types: Any = None
    """This is of a seed. Those since `hard_deletes` are of incremental models and snapshots."""


class DependsOn(Struct):
    """The ids of the nodes and macros that a node refers to."""

    nodes: list[str] = []
    macros: list[str] = []


class Macro(Struct):
    """A macro's template."""

    macro_sql: str = ""
    depends_on: DependsOn = field(default_factory=DependsOn)


class Checksum(Struct):
    """The digest of a node's file."""

    checksum: str = ""


class GenericTest(Struct):
    """The macro that a test calls."""

    name: str = ""
    namespace: str | None = None
    kwargs: dict[str, Any] = {}


class Deferred(Struct):
    """The table that stands in for a model under `--defer`."""

    relation_name: str | None = None


class Documented(Struct, kw_only=True):
    """What a project's YAML says of a node or a column. Later releases have some in `config`."""

    description: str | None = None
    meta: Any = None
    tags: Any = None
    config: NodeConfig = field(default_factory=NodeConfig)


class Group(Struct):
    """Some models with one owner."""

    name: str
    owner: Any = None


class Node(Documented):
    """A model, seed, snapshot, test, hook of the project, source, exposure or semantic model."""

    resource_type: str
    name: str
    database: str | None = None
    schema: str | None = None
    original_file_path: str = ""
    alias: str | None = None
    identifier: str | None = None
    relation_name: str | None = None
    defer_relation: Deferred | None = None
    language: str | None = "sql"
    raw_code: str | None = None
    compiled_code: str | None = None
    compiled_sql: str | None = None
    """The name of `compiled_code` before dbt 1.3."""
    checksum: Checksum = field(default_factory=Checksum)
    columns: dict[str, Documented] | None = None
    source_meta: Any = None
    owner: Any = None
    """Of an exposure."""
    depends_on: DependsOn = field(default_factory=DependsOn)
    test_metadata: GenericTest | None = None
    attached_node: str | None = None
    column_name: str | None = None

    @property
    def table(self) -> tuple[str, ...]:
        parts = (self.database, self.schema, self.identifier or self.alias or self.name)
        return tuple(part for part in parts if part)

    @property
    def is_ephemeral(self) -> bool:
        return bool(self.config.materialized == "ephemeral")


class Manifest(Struct):
    """`manifest.json`: the project, with the compiled code of the nodes that a command selected."""

    metadata: Metadata
    nodes: dict[str, Node]
    sources: dict[str, Node] = {}
    exposures: dict[str, Node] = {}
    semantic_models: dict[str, Node] = {}
    macros: dict[str, Macro] = {}
    groups: dict[str, Group] = {}


class Timing(Struct):
    """One step of a node's run."""

    started_at: str | None = None
    completed_at: str | None = None


class Result(Struct):
    """What became of one node."""

    unique_id: str
    status: str
    timing: list[Timing] = []
    message: Any = None
    adapter_response: dict[str, Any] | None = None
    compiled_code: str | None = None


class RunResults(Struct):
    """`run_results.json`. `dbt parse` and `dbt ls` leave that of an earlier command in place."""

    metadata: Metadata
    results: list[Result]
    args: dict[str, Any] | None = None

    @property
    def only_compiled(self) -> bool:
        """Such a command gives each node the status `success`, and builds none."""
        return (self.args or {}).get("which") in ("compile", "generate", "show")


class CatalogColumn(Struct):
    """A column, with its place in its table."""

    name: str
    index: int
    type: str | None = None


class CatalogName(Struct):
    """A table's name, as the database spells it."""

    name: str
    schema: str | None = None
    database: str | None = None


class CatalogTable(Struct):
    """A table as the database described it."""

    metadata: CatalogName
    columns: dict[str, CatalogColumn]


class Catalog(Struct):
    """`catalog.json`, which only `dbt docs generate` writes. It may be far older than the rest."""

    metadata: Metadata
    nodes: dict[str, CatalogTable]
    sources: dict[str, CatalogTable] = {}
