"""Random runs over a small warehouse, so that names, jobs and times collide often."""

from streamproc.config.rules import Disregarded, JobRules, Naming, Rewrite, Suppressed
from streamproc.config.settings import Config
from streamproc.model.times import Duration
from tests.support.events import dataset, run_event
from tests.system.simulation.graph_model import Event, Rules

TABLES = [f"db.t{n}" for n in range(5)]
PATHS = [f"warehouse/p{n}" for n in range(5)] + ["/mnt/p0", "/mnt/p1"]
FOLDERS = ["warehouse", "warehouse", "other"]
COLUMNS = ["a", "b", "c"]

_LIFECYCLES = [
    ["START", "COMPLETE"],
    ["START", "RUNNING", "COMPLETE"],
    ["COMPLETE"],
    ["START"],
    ["START", "FAIL"],
    ["START", "FAIL", "COMPLETE"],
    ["START", "COMPLETE", "ABORT"],
    ["WHOLE"],
]


def generate(rng):
    events = []
    for number in range(rng.randint(1, 25)):
        job, states = f"job{rng.randrange(4)}", rng.choice(_LIFECYCLES)
        streaming = rng.random() < 0.15
        # Runs overlap and tie. An event with no run id could tie in no way that a model can see.
        times = sorted(rng.sample(range(0, 3000, 100), len(states)))
        if states == ["WHOLE"]:
            times = [times[0] + 1 + number]
        for at, state in zip(times, states, strict=True):
            events.append(_event(rng, Event(job, f"run{number:02}", at, state, streaming)))
    return events


def _event(rng, event):
    event.inputs = rng.sample(TABLES + PATHS, rng.choice([0, 1, 1, 2, 3]))
    event.outputs = rng.sample(TABLES + PATHS, rng.choice([0, 1, 1, 2]))
    if event.state != "WHOLE" and rng.random() < 0.25:
        event.mount = rng.choice(FOLDERS)
    for output in event.outputs:
        if rng.random() < 0.5:
            sources = [*event.inputs, rng.choice(TABLES + PATHS)]
            event.columns[output] = [
                (rng.choice(sources), rng.choice(COLUMNS), rng.choice(COLUMNS))
                for _ in range(rng.randint(1, 3))
            ]
    for path in sorted(set(PATHS) & {*event.inputs, *event.outputs}):
        roll = rng.random()
        if roll < 0.15:
            event.symlinks[path] = f"db.t{path[-1]}"
        elif roll < 0.17:
            event.symlinks[path] = rng.choice(TABLES)
        elif roll < 0.22:
            event.weak_symlinks[path] = f"weak.t{rng.randrange(2)}"
        if roll < 0.3 and path in event.outputs and rng.random() < 0.1:
            event.dropped.append(path)
    return event


def as_json(event):
    def described(name, output):
        columns = {}
        for source, source_column, column in event.columns.get(name, []) if output else []:
            columns.setdefault(column, []).append((source, source_column))
        weak = event.weak_symlinks.get(name)
        symlink = {"namespace": "s3://lake", "name": weak} if weak else event.symlinks.get(name)
        lifecycle = "DROP" if name in event.dropped else None
        return dataset(name, symlink=symlink, columns=columns, lifecycle=lifecycle)

    return run_event(
        [described(name, output=False) for name in event.inputs],
        [described(name, output=True) for name in event.outputs],
        job=event.job,
        run=None if event.state == "WHOLE" else event.run,
        at=event.at,
        state=event.state,
        streaming=event.streaming,
        mounts=event.mount and {"/mnt": f"s3://lake/{event.mount}"},
    )


def random_rules(rng, whole_jobs=()):
    def some(items):
        return tuple(rng.sample(items, rng.choice([0, 0, 1, 2])))

    return Rules(
        whole_jobs=whole_jobs,
        mount=rng.choice([None, *FOLDERS]),
        renamed=dict.fromkeys(some(TABLES), "db.merged"),
        ignored=some([*TABLES, "db.merged", PATHS[0]]),
        disregarded_tables=some(TABLES),
        suppressed_edges=some([(one, other) for one in TABLES for other in TABLES]),
        suppressed_source_columns=some(COLUMNS),
    )


def as_config(rules, expire_after_s=None):
    naming = Naming(
        mounts={"/mnt": f"s3://lake/{rules.mount}"} if rules.mount else {},
        rewrites=tuple(Rewrite(match=f"^{old}$", to=new) for old, new in rules.renamed.items()),
        ignore=rules.ignored,
        disregard_symlinks=tuple(Disregarded(table=table) for table in rules.disregarded_tables),
        suppress=(
            *(
                Suppressed(source=source, target=target)
                for source, target in rules.suppressed_edges
            ),
            *(
                Suppressed(source="*", target="*", source_column=column)
                for column in rules.suppressed_source_columns
            ),
        ),
    )
    return Config(
        naming=naming,
        jobs=JobRules(replace_whole=rules.whole_jobs),
        expire_after=expire_after_s and Duration(f"{expire_after_s}s"),
    )


def summarise(edges):
    """Edges in the model's terms."""
    return {
        (edge["source"]["name"], edge["target"]["name"]): (
            {(link["source"], link["target"]) for link in edge["columns"]},
            {job["name"] for job in edge["jobs"]},
        )
        for edge in edges
    }
