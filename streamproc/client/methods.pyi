# Written by `python -m streamproc.client.stub`. Do not edit.
# ruff: noqa
# fmt: off
from typing import *
import streamproc.checks.findings
import streamproc.checks.sql.accepted
import streamproc.checks.sql.endpoint
import streamproc.checks.sql.response
import streamproc.goals.responses
import streamproc.queries.datasets.audit_response
import streamproc.queries.datasets.describe
import streamproc.queries.datasets.health_responses
import streamproc.queries.datasets.listing
import streamproc.queries.datasets.runs
import streamproc.queries.datasets.unused
import streamproc.queries.graph.changes
import streamproc.queries.graph.diff
import streamproc.queries.graph.explain_edge
import streamproc.queries.graph.neighbours
import streamproc.queries.graph.trace_response
import streamproc.queries.ingest.dead_letters
import streamproc.queries.ingest.explain_record
import streamproc.queries.ingest.listings
import streamproc.queries.ingest.watermark_grid
import streamproc.queries.jobs.responses
import streamproc.queries.search
import streamproc.queries.status.refused
import streamproc.queries.status.response
import streamproc.queries.status.scopes
import streamproc.queries.status.sinks
import streamproc.web.api.goals
import streamproc.web.api.graph
import streamproc.web.api.lanes

class Methods:
    def audit(self, /, *, column: list[str] | str | None = None, tag: list[str] | str | None = None, scope: str = '') -> streamproc.queries.datasets.audit_response.AuditResponse:
        """Every column that holds some data, and who reads it.

        Find columns by name or by tag, and follow their values through renames and hashes.

        Unless the answer is `complete`, the data may be in more places than it lists.

        column: Column names such as *email*, in any case.
        tag: Tags of columns or datasets, such as pii.
        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        """

    def changes(self, /, *, scope: str = '', limit: int = 100) -> streamproc.queries.graph.changes.LatestChangesResponse:
        """The latest edge changes, newest first.

        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        """

    def check(self, /, dataset: str, *, namespace: str = '', column: list[str] | str | None = None, since: str = '', markdown: bool = False, scope: str = '') -> streamproc.checks.findings.CheckResponse:
        """What would break if a table or its columns were dropped.

        Ask it before a drop or a rename.

        `verdict` is safe, breaks or unknown, and unknown is not safe.

        dataset: A dataset's name.
        namespace: The namespace, where a name is in several.
        column: Only these columns.
        since: A duration ago, such as 30d, or a time in ISO 8601.
        markdown: Add a pull-request comment.
        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        """

    def check_change(self, /, files: list[streamproc.checks.sql.endpoint.FileJson], *, dialect: str | None = None, namespace: str | None = None, database: str | None = None, schema: str | None = None, since: str = '', accept: list[streamproc.checks.sql.accepted.Acceptance] | None = None, markdown: bool = False, scope: str = '') -> streamproc.checks.sql.response.ChangeResponse:
        """What changed SQL would break. Nothing is stored.

        Give each file's new `text` and, if there is one, its `old_text`.

        namespace: The namespace, where a name is in several.
        since: A duration ago, such as 30d, or a time in ISO 8601.
        markdown: Add a pull-request comment.
        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        """

    def chunks(self, /, *, scope: str = '', limit: int | None = None, cursor: str | None = None) -> streamproc.queries.ingest.listings.ChunksResponse:
        """The records that still wait for pieces.

        For operators: large Kafka records of which only some pieces have arrived.

        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        limit: Stop after this many rows. The answer's `next` then says where to go on.
        cursor: The `next` of an earlier answer to the same question.
        """

    def dataset(self, /, dataset: str, *, namespace: str = '', at: str = '', scope: str = '') -> streamproc.queries.graph.neighbours.NeighboursResponse:
        """A dataset's columns and neighbours.

        It goes one step each way. `upstream` and `downstream` go further.

        dataset: A name, in any spelling.
        namespace: The namespace, where a name is in several.
        at: Answer as of this event time, or this long ago.
        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        """

    def datasets(self, /, *, q: str = '', prefix: str = '', scope: str = '', limit: int | None = None, cursor: str | None = None) -> streamproc.queries.datasets.listing.DatasetsResponse:
        """Search the datasets.

        List datasets by name, with or without edges. `search` ranks them, and finds columns too.

        q: Words of the namespace or name, in any case.
        prefix: How the name starts, in any case.
        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        limit: Stop after this many rows. The answer's `next` then says where to go on.
        cursor: The `next` of an earlier answer to the same question.
        """

    def dead_letter(self, /, id: str, *, scope: str = '') -> streamproc.queries.ingest.dead_letters.RawDeadLetterResponse:
        """One rejected record with its key, headers and value.

        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        """

    def dead_letters(self, /, *, cause: str = '', source: str = '', order: Literal['origin', 'newest'] = 'origin', scope: str = '', limit: int | None = None, cursor: str | None = None) -> streamproc.queries.ingest.dead_letters.DeadLettersResponse:
        """The rejected records, without their bytes.

        Use it when lineage is missing: these events could not be read.

        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        limit: Stop after this many rows. The answer's `next` then says where to go on.
        cursor: The `next` of an earlier answer to the same question.
        """

    def describe(self, /, dataset: str, *, namespace: str | None = None, now: str = '', runs: int = 20, scope: str = '') -> streamproc.queries.datasets.describe.DescribeResponse:
        """A dataset's owners, tags, columns, jobs and history.

        It also has its description, its health and the changes of its schema.

        dataset: A dataset's name.
        namespace: The namespace, where a name is in several.
        now: A duration ago, such as 30d, or a time in ISO 8601.
        runs: How many recent runs.
        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        """

    def diff(self, /, from_: str, *, to: str = '', dataset: str = '', namespace: str = '', scope: str = '', limit: int | None = None, cursor: str | None = None) -> streamproc.queries.graph.diff.DiffResponse:
        """The edges and column links added or removed between two times.

        Use it to learn what changed in the lineage, of one dataset or of all.

        from_: A duration ago, such as 30d, or a time in ISO 8601.
        to: A duration ago, such as 30d, or a time in ISO 8601.
        dataset: Only the edges into and out of this one.
        namespace: The namespace, where a name is in several.
        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        limit: Stop after this many rows. The answer's `next` then says where to go on.
        cursor: The `next` of an earlier answer to the same question.
        """

    def downstream(self, /, dataset: str, *, at: str = '', namespace: str = '', column: list[str] | str | None = None, depth: int | None = None, direct: bool = False, stop_at_masking: bool = False, paths: bool = False, scope: str = '', limit: int | None = None, cursor: str | None = None) -> streamproc.queries.graph.trace_response.TraceResponse:
        """What a table or a column feeds.

        It follows the edges to all that derives from it. Give `column` for column lineage.

        dataset: A name, in any spelling.
        at: Answer as of this event time, or this long ago.
        namespace: The namespace, where a name is in several.
        column: Only these columns.
        direct: With `column`: no filters or joins.
        stop_at_masking: With `column`: stop where masked.
        paths: List every path, in JSON or CSV.
        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        limit: Stop after this many rows. The answer's `next` then says where to go on.
        cursor: The `next` of an earlier answer to the same question.
        """

    def edge(self, /, source: str, target: str, *, source_namespace: str = '', target_namespace: str = '', scope: str = '') -> streamproc.queries.graph.explain_edge.EdgeResponse:
        """Why an edge exists, or what became of it.

        It gives the jobs and runs that made `target` from `source`.

        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        """

    def edges(self, /, *, at: str = '', scope: str = '', limit: int | None = None, cursor: str | None = None) -> streamproc.web.api.graph.EdgesResponse:
        """Every edge, by target and source.

        This is the whole graph. For one dataset, ask `upstream` or `downstream`.

        at: Answer as of this event time, or this long ago.
        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        limit: Stop after this many rows. The answer's `next` then says where to go on.
        cursor: The `next` of an earlier answer to the same question.
        """

    def goal_calendar(self, /, goal: str, *, track: str = '', witness: str = '', until: str = '', scope: str = '') -> streamproc.web.api.goals.CalendarResponse:
        """A goal's recent witnesses, in rows.

        It shows which of the goal's partitions are ready, day by day.

        until: The last day to show; by default today.
        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        """

    def goal_status(self, /, goal: str, *, track: str = '', witness: str = '', scope: str = '') -> streamproc.goals.responses.GoalStatus:
        """Whether a witness is ready, and what blocks it.

        A witness is one partition of a goal, such as `day=2026-01-31`.

        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        """

    def goals(self, /, *, scope: str = '') -> streamproc.web.api.goals.GoalsResponse:
        """The goals of the latest tracks.

        A goal is a dataset whose partitions are waited for or built.

        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        """

    def health(self, /, dataset: str, *, namespace: str | None = None, now: str = '', scope: str = '') -> streamproc.queries.datasets.health_responses.HealthResponse:
        """Whether a dataset is sound, and why not.

        Use it when a table is late, empty or wrong.

        `causes` has the failed runs and tests upstream.

        dataset: A dataset's name.
        namespace: The namespace, where a name is in several.
        now: A duration ago, such as 30d, or a time in ISO 8601.
        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        """

    def incidents(self, /, *, now: str = '', scope: str = '', limit: int = 100) -> streamproc.queries.datasets.health_responses.IncidentsResponse:
        """The open incidents by root cause, the widest first.

        Use it to learn what is broken now, across all datasets.

        now: A duration ago, such as 30d, or a time in ISO 8601.
        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        """

    def job(self, /, name: str, *, namespace: str | None = None, scope: str = '', limit: int = 1000) -> streamproc.queries.jobs.responses.JobResponse:
        """What a job reads and writes, its children, and what lies downstream.

        What a job touches. A parent, such as a DAG or a dbt invocation, sums up all its tasks.

        name: A job's name, or an end of it that no other has.
        namespace: The namespace, where a name is in several.
        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        limit: Of each list.
        """

    def jobs(self, /, *, text: str = '', namespace: str | None = None, scope: str = '', limit: int | None = None, cursor: str | None = None) -> streamproc.queries.jobs.responses.JobsResponse:
        """List or search the jobs.

        Each DAG, task, dbt model or other job, with its parents, its owners and its last run.

        text: Part of a job's name, in any case.
        namespace: The namespace, where a name is in several.
        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        limit: Stop after this many rows. The answer's `next` then says where to go on.
        cursor: The `next` of an earlier answer to the same question.
        """

    def lanes(self, /, *, scope: str = '') -> streamproc.web.api.lanes.LanesResponse:
        """What each partition of each source has counted.

        For operators: the input records of each Kafka partition, by outcome.

        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        """

    def record(self, /, topic: str, partition: int, offset: int, *, scope: str = '') -> streamproc.queries.ingest.explain_record.RecordResponse:
        """What became of a record.

        For operators: whether one Kafka record was admitted, dropped or rejected.

        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        """

    def refused(self, /, *, scope: str = '', limit: int = 100) -> streamproc.queries.status.refused.RefusedResponse:
        """The requests that were refused, with who sent them and why.

        Shows why a producer's events do not arrive: a bad token, or a body that cannot be read.

        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        limit: The most rows to give.
        """

    def runs(self, /, namespace: str, job: str, *, scope: str = '', limit: int = 20) -> streamproc.queries.datasets.runs.RunsResponse:
        """A job's recent runs.

        Each has its status, times and error. `namespace` and `job` must be exact.

        namespace: The namespace, where a name is in several.
        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        """

    def scopes(self, /, *, scope: str = '') -> streamproc.queries.status.scopes.ScopesResponse:
        """The scopes that a question can name.

        Each is a part of the graph, such as production. Pass one as `scope`, or `all`.

        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        """

    def search(self, /, q: str, *, kind: Union[list[Literal['dataset', 'column', 'job']], Literal['dataset', 'column', 'job'], None] = None, scope: str = '', limit: int = 20) -> streamproc.queries.search.SearchResponse:
        """Find datasets, columns and jobs by part of a name.

        Start here when a name is not known exactly. Case and accents are ignored.

        q: Part of a name, such as orders or orders.amount.
        kind: Only these. By default, all.
        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        limit: The most matches to give.
        """

    def sinks(self, /, *, scope: str = '') -> streamproc.queries.status.sinks.SinksResponse:
        """Each sink's backlog and last error.

        A sink sends the lineage to a catalog, such as DataHub.

        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        """

    def status(self, /, *, names: str | None = None, scope: str = '') -> streamproc.queries.status.response.StatusResponse:
        """What the deployment holds, and how each source, sink and worker is doing.

        As `streamproc status --json`: counts of records and edges, lag, and names to correct.

        names: If given, it also finds ambiguous paths and similar namespaces, which reads every
            name in the graph.
        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        """

    def statuses(self, /, dataset: list[str] | str, namespace: list[str] | str, *, now: str = '', scope: str = '') -> streamproc.queries.datasets.health_responses.StatusesResponse:
        """The health of several datasets, by their exact names.

        dataset: A dataset's name.
        namespace: One for each dataset, in the same order.
        now: A duration ago, such as 30d, or a time in ISO 8601.
        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        """

    def unused(self, /, *, since: str = '', scope: str = '', limit: int | None = None, cursor: str | None = None) -> streamproc.queries.datasets.unused.UnusedResponse:
        """The datasets that are written and not read.

        Use it to find tables to drop. `reasons` says why the list may be wrong.

        since: A duration ago, such as 30d, or a time in ISO 8601.
        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        limit: Stop after this many rows. The answer's `next` then says where to go on.
        cursor: The `next` of an earlier answer to the same question.
        """

    def upstream(self, /, dataset: str, *, at: str = '', namespace: str = '', column: list[str] | str | None = None, depth: int | None = None, direct: bool = False, stop_at_masking: bool = False, paths: bool = False, scope: str = '', limit: int | None = None, cursor: str | None = None) -> streamproc.queries.graph.trace_response.TraceResponse:
        """Where a table or a column comes from.

        It follows the edges back to the sources. Give `column` for column lineage.

        dataset: A name, in any spelling.
        at: Answer as of this event time, or this long ago.
        namespace: The namespace, where a name is in several.
        column: Only these columns.
        direct: With `column`: no filters or joins.
        stop_at_masking: With `column`: stop where masked.
        paths: List every path, in JSON or CSV.
        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        limit: Stop after this many rows. The answer's `next` then says where to go on.
        cursor: The `next` of an earlier answer to the same question.
        """

    def watermark_grid(self, /, source: str, *, scope: str = '') -> streamproc.queries.ingest.watermark_grid.WatermarkGridResponse:
        """All the watermarks of one source.

        For operators: the Kafka offsets up to which replays are dropped.

        source: As `lanes` names it.
        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        """

    def watermarks(self, /, *, scope: str = '', limit: int | None = None, cursor: str | None = None) -> streamproc.queries.ingest.listings.WatermarksResponse:
        """A watermark for each view partition and upstream partition.

        For operators: how far replayed Kafka records are dropped. It is not about data freshness.

        scope: A scope's name, `all` for everything, or patterns of datasets, with commas
            between and `!` before those to exclude. By default, the configuration's default
            scope.
        limit: Stop after this many rows. The answer's `next` then says where to go on.
        cursor: The `next` of an earlier answer to the same question.
        """
