"""From what a run's events said to its claims. These are pure functions of facts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from streamproc.config.settings import Limits
from streamproc.model.claims import Claim, ClaimedInput, ClaimedSql, Target
from streamproc.model.datasets import Dataset, Job, Link, Ref, merge_links, outermost
from streamproc.model.plans import Statement
from streamproc.model.reports import DELETED, Facts, Input, Lineage, Mention
from streamproc.model.schemas import RunStatement
from streamproc.naming.local_names import scoped
from streamproc.naming.mounts import mounted
from streamproc.stages.jobs.column_sources import with_true_sources
from streamproc.stages.jobs.connectors import copies
from streamproc.stages.jobs.environments import in_environment
from streamproc.stages.jobs.recent import Recent
from streamproc.stages.jobs.run_limits import RunSize
from streamproc.stages.sql_claims import bound_claim, weight_of

Claims = dict[Target, Claim]
"""All the claims of one run."""

FactsKey = tuple[str, str, tuple[bytes, ...]]
"""A job's namespace and name, and the digests of a run's facts. A rerun has an equal one."""

_Feed = tuple[list[ClaimedInput], list[Dataset]]
"""Inputs, and the targets that each have all of them."""

_CACHED_LINKS = 400_000


def merge_facts(oldest_first: Iterable[Facts]) -> Facts:
    """Merge the events of one run.

    Datasets, statements and declared lineage add up. Any other facet replaces an earlier one.
    """
    merged = Facts()
    stated: list[Lineage] = []
    mentions: dict[Dataset, Mention] = {}
    for facts in oldest_first:
        for mention in facts.mentions:
            earlier = mentions.get(mention.dataset)
            mentions[mention.dataset] = _merge_mentions(earlier, mention) if earlier else mention
        if facts.declared == DELETED:
            stated.clear()
        stated += facts.declared or ()
        merged = Facts(
            engine=facts.engine or merged.engine,
            declared=merged.declared if facts.declared is None else facts.declared,
            mounts=merged.mounts if facts.mounts is None else facts.mounts,
            statements=tuple(dict.fromkeys(merged.statements + facts.statements)),
            from_plan=merged.from_plan or facts.from_plan,
            queries=tuple(dict.fromkeys(merged.queries + facts.queries)),
            selected_only=merged.selected_only or facts.selected_only,
        )
    in_order = tuple(mentions[dataset] for dataset in sorted(mentions))
    declared = _merge_lineages(stated) if stated else merged.declared
    return replace(merged, mentions=in_order, declared=declared)


def _merge_lineages(lineages: list[Lineage]) -> tuple[Lineage, ...]:
    targets: dict[Dataset, dict[Dataset, list[Link]]] = {}
    for lineage in lineages:
        links = targets.setdefault(lineage.target, {})
        for each in lineage.inputs:
            links.setdefault(each.source, []).extend(each.links)
    return tuple(
        Lineage(
            target, tuple(Input(source, merge_links(links[source])) for source in sorted(links))
        )
        for target, links in sorted(targets.items())
    )


def _merge_mentions(old: Mention, new: Mention) -> Mention:
    return Mention(
        dataset=new.dataset,
        read=old.read or new.read,
        written=old.written or new.written,
        column_lineage=old.column_lineage if new.column_lineage is None else new.column_lineage,
        symlinks=old.symlinks if new.symlinks is None else new.symlinks,
        lifecycle=old.lifecycle if new.lifecycle is None else new.lifecycle,
        schema=old.schema if new.schema is None else new.schema,
        columns_read=tuple(sorted({*old.columns_read, *new.columns_read})),
        pattern=new.pattern or old.pattern,
    )


def claims_of(job_namespace: str, job_name: str, facts: Facts, limits: Limits) -> Claims:
    """A claim for each target with lineage, and a note for each other write or drop.

    Raises `BadRecord` if they would be over a limit.
    """
    facts = with_true_sources(facts)
    job = Job(job_namespace, job_name, facts.engine)
    names = RunNames(job, facts)
    mentions = {mention.dataset: mention for mention in facts.mentions}
    size = RunSize(limits)
    inputs_by_target: dict[Dataset, list[ClaimedInput]] = defaultdict(list)
    for inputs, targets in _declared(facts, names) if facts.is_explicit else _infer(facts, names):
        size.add(inputs, len(targets))
        for target in targets:
            inputs_by_target[target] += inputs
    for mention in facts.mentions:
        if old_name := _old_name(mention, names):
            inputs_by_target[mention.dataset].append(old_name)

    claims: Claims = {}
    for target, inputs in inputs_by_target.items():
        mention = mentions.get(target) or Mention(target)
        claims[Target(target)] = Claim(
            job,
            names.ref(target),
            tuple(sorted(inputs)),
            pattern=mention.pattern,
            unexplained=_unexplained(mention.schema or (), inputs),
            selected_only=facts.selected_only,
        )
    for target, statements in _statements_by_target(facts).items():
        reported = claims.get(Target(target)) or Claim(job, names.ref(target))
        if any(each.sources or each.effect == "defines" for each in statements):
            is_renamed = target in mentions and _change(mentions[target]) == "RENAME"
            completes = facts.from_plan or is_renamed or not any(map(gives_rows, statements))
            sql = ClaimedSql(tuple(map(names.statement, statements)), reported.inputs, completes)
            unexplained = reported.unexplained if completes else ()
            claims[Target(target)] = bound_claim(
                replace(reported, sql=sql, unexplained=unexplained)
            )
            size.add(set(claims[Target(target)].inputs).difference(reported.inputs), 1)
        else:
            mentions[target] = replace(mentions.get(target) or Mention(target), written=True)
    for dataset, mention in mentions.items():
        dropped = _change(mention) == "DROP"
        if (dropped or mention.written) and Target(dataset) not in claims:
            claims[Target(dataset, is_note=True)] = Claim(job, names.ref(dataset), dropped=dropped)
    return {in_environment(target, claim): claim for target, claim in claims.items()}


def _statements_by_target(facts: Facts) -> dict[Dataset, list[Statement]]:
    by_target = defaultdict(list)
    for statement in facts.statements:
        if statement.target:
            by_target[statement.target].append(statement)
    return by_target


def gives_rows(statement: Statement) -> bool:
    """Whether it says where its target's rows come from. A plain DELETE before a load does not."""
    return statement.effect == "defines" or any(s != statement.target for s in statement.sources)


def possible_targets(events: Sequence[Facts]) -> set[Dataset]:
    """The targets to which some selection of a run's events may give lineage."""
    targets = {each.target for facts in events for each in facts.declared or ()}
    targets.update(s.target for facts in events for s in facts.statements if s.target and s.sources)
    mentions = [mention for facts in events for mention in facts.mentions]
    targets.update(each.dataset for each in mentions if _change(each) == "RENAME")
    has_sources = any(each.read or each.column_lineage for each in mentions)
    if has_sources and not all(facts.is_explicit for facts in events):
        targets.update(each.dataset for each in mentions if each.written)
    return targets


def _unexplained(schema: tuple[str, ...], inputs: list[ClaimedInput]) -> tuple[str, ...]:
    """The columns that no link leads to. Where there are no links at all, none is listed."""
    explained = {outermost(link.target) for each in inputs for link in each.links}
    if not explained:
        return ()
    return tuple(name for name in schema if outermost(name) not in explained)


class ClaimCache:
    """Remembers the claims of recent runs, so that those of a rerun need not be worked out."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._known: Recent[FactsKey, Claims] = Recent(_CACHED_LINKS)
        self._targets: Recent[frozenset[bytes], set[Dataset]] = Recent(_CACHED_LINKS // 4)

    def possible_targets(
        self, digests: frozenset[bytes], load_events: Callable[[], Sequence[Facts]]
    ) -> set[Dataset]:
        """Those of the events with these digests, which are loaded only if they are not cached."""
        targets = self._targets.get(digests)
        if targets is None:
            targets = possible_targets(load_events())
            self._targets.put(digests, targets, 10 + len(targets))
        return targets

    def claims(self, key: FactsKey, load_facts: Callable[[], Facts]) -> Claims:
        """`load_facts` is called only if the claims are not cached. Raises as `claims_of` does."""
        claims = self._known.get(key)
        if claims is None:
            job_namespace, job_name, _ = key
            claims = claims_of(job_namespace, job_name, load_facts(), self._limits)
            self._known.put(key, claims, _weight(claims))
        return claims


def _weight(claims: Claims) -> int:
    """Roughly their memory, counted in links."""
    inputs = (each for claim in claims.values() for each in claim.inputs)
    sql = sum(weight_of(s) for claim in claims.values() if claim.sql for s in claim.sql.statements)
    return 10 + 5 * len(claims) + sum(5 + len(each.links) for each in inputs) + sql


class RunNames:
    """Resolves the names in a run as far as the run's own mounts and symlinks can."""

    def __init__(self, job: Job, facts: Facts) -> None:
        self._job = job
        self._mounts = facts.mounts
        self._refs: dict[Dataset, Ref] = {}
        self._tables: dict[Dataset, set[Dataset]] = defaultdict(set)
        for mention in facts.mentions:
            for symlink in mention.symlinks or ():
                if not symlink.weak:
                    self._tables[self.located(symlink.path)].add(symlink.table)

    def located(self, dataset: Dataset) -> Dataset:
        """A mounted path as its storage, and a name that is local to the job as the job's own."""
        if self._mounts:
            dataset = mounted(dataset, self._mounts)
        return scoped(dataset, self._job.namespace, self._job.name)

    def ref(self, dataset: Dataset) -> Ref:
        """The name as the graph stage gets it."""
        if dataset not in self._refs:
            located = self.located(dataset)
            self._refs[dataset] = Ref(located, tuple(sorted(self._tables.get(located, ()))))
        return self._refs[dataset]

    def statement(self, statement: Statement) -> RunStatement:
        tables = sorted({*statement.sources, *filter(None, [statement.target])})
        refs = ((table, self.ref(table)) for table in tables)
        return RunStatement(statement, tuple(each for each in refs if each[1] != Ref(each[0])))

    def all_names(self, dataset: Dataset) -> set[Dataset]:
        """The located name, and those of the tables that the run says are there."""
        ref = self.ref(dataset)
        return {ref.dataset, *ref.tables}


def _change(mention: Mention) -> str | None:
    return mention.lifecycle.change if mention.lifecycle else None


def _old_name(mention: Mention, names: RunNames) -> ClaimedInput | None:
    """A rename is an edge from the old name to the new, which keeps every column."""
    lifecycle = mention.lifecycle
    if not (lifecycle and lifecycle.change == "RENAME" and lifecycle.previous):
        return None
    old = names.located(lifecycle.previous)
    new = names.ref(mention.dataset)
    if Ref(old) == new:
        return None
    links = tuple(Link(column, column, "direct") for column in mention.schema or ())
    return ClaimedInput(Ref(old, renamed_to=new.tables), links)


def _claimed(inputs: Iterable[Input], names: RunNames) -> list[ClaimedInput]:
    return [ClaimedInput(names.ref(each.source), each.links) for each in inputs]


def _declared(facts: Facts, names: RunNames) -> list[_Feed]:
    return [(_claimed(each.inputs, names), [each.target]) for each in facts.declared or ()]


def _infer(facts: Facts, names: RunNames) -> Iterator[_Feed]:
    """The inputs of each output, where the run does not declare them.

    An output with no column lineage gets every input, unless a connector wrote it. One with column
    lineage gets the inputs that it names, and also those that no output's column lineage names.
    """
    sources = [mention.dataset for mention in facts.mentions if mention.read]
    outputs = [each for each in facts.mentions if each.written and _change(each) != "DROP"]
    named = {each.source for output in outputs for each in output.column_lineage or ()}
    attributed = {name for source in named for name in names.all_names(source)}
    unattributed = [source for source in sources if attributed.isdisjoint(names.all_names(source))]
    linked = []
    unlinked = []
    for output in outputs:
        if output.column_lineage:
            linked.append(output.dataset)
            yield _claimed(output.column_lineage, names), [output.dataset]
        else:
            unlinked.append(output.dataset)
    paired = copies(facts.engine, sources, unlinked) or [(sources, unlinked)]
    for inputs, targets in ((unattributed, linked), *paired):
        if inputs and targets:
            yield _claimed(map(Input, inputs), names), targets
