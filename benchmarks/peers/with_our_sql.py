"""Column lineage by streamproc, as its stages find it: with_our_sql.py WORKLOAD."""

import json

from sql_tracing import measure

from streamproc.config.settings import Limits
from streamproc.formats.parser import Parser
from streamproc.model.binding import bind


def tracer(schemas):
    parser = Parser("hive://default", Limits())
    known = {table.upper(): [name.upper() for name in names] for table, names in schemas.items()}

    def links(sql):
        parsed = parser.parse(json.dumps({"sql": sql, "dialect": "snowflake"}).encode())
        return [
            f"{each.source.name}.{link.source}>{link.target}"
            for report in parsed.reports
            for statement in report.facts.statements
            for each in bind(statement, lambda dataset: known.get(dataset.name)).inputs
            for link in each.links
            if link.kind == "direct"
        ]

    return links


measure(tracer)
