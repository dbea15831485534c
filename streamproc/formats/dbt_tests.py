"""What dbt's events and artifacts both record of a test, beside its reads."""

from streamproc.model.dataset_facts import Used
from streamproc.model.datasets import Dataset, Job, Ref
from streamproc.model.reports import Report
from streamproc.model.times import day_of, is_plausible
from streamproc.naming.dbt_tests import several_tables_node


def days_of(report: Report) -> tuple[int, ...]:
    time_ms = (report.time_us or 0) // 1000
    return (day_of(time_ms),) if is_plausible(time_ms) else ()


def several_tables_uses(report: Report, tables: set[Dataset]) -> tuple[Used, ...]:
    """For the tables of one test. With several, it is the own test of none."""
    if len(tables) < 2:
        return ()
    job = Job(report.job_namespace, report.job_name, "dbt")
    return (Used(Ref(several_tables_node(job.name)), job, "statement", (), days_of(report)),)
