"""Column lineage by DataHub's parser: with_datahub.py WORKLOAD. See `sql_tracing`."""

import os

os.environ["DATAHUB_TELEMETRY_ENABLED"] = "false"

from datahub.emitter.mce_builder import make_dataset_urn
from datahub.sql_parsing.schema_resolver import SchemaResolver
from datahub.sql_parsing.sqlglot_lineage import sqlglot_lineage
from sql_tracing import measure


def tracer(schemas):
    resolver = SchemaResolver(platform="snowflake")  # with no server, it asks nobody
    for table, columns in schemas.items():
        urn = make_dataset_urn("snowflake", table)
        resolver.add_raw_schema_info(urn, dict.fromkeys(columns, "VARCHAR"))

    def links(sql):
        return [
            f"{source.table.split(',')[1]}.{source.column}>{each.downstream.column}"
            for each in sqlglot_lineage(sql, resolver).column_lineage or ()
            for source in each.upstreams
        ]

    return links


measure(tracer)
