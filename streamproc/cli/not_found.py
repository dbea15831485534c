"""The error for a name that matches no dataset or several, with suggestions of what to type."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from streamproc.cli.client import HttpStatusError, QueryClient, warn_if_unsettled
from streamproc.cli.output.exits import WRONG_USAGE, CommandError
from streamproc.cli.output.text import command_line, printable, quoted
from streamproc.queries.endpoint import Deployment, Endpoint, Parameters
from streamproc.queries.graph.lookup import Lookup, NoMatch, Suggestion
from streamproc.queries.graph.search import full_name
from streamproc.queries.jobs.finding import NoJob

T = TypeVar("T")

_MAX_SUGGESTIONS = 20


def call_or_suggest(client: QueryClient, endpoint: Endpoint, parameters: Parameters) -> Any:
    """`client.call`, for a command that takes a dataset and --namespace."""
    try:
        return client.call(endpoint, parameters)
    except HttpStatusError as error:
        if not isinstance(miss := error.__cause__, NoMatch):
            raise
        warn_if_unsettled(miss.lookup.unsettled)
        return found_or_fail(miss.lookup, client, has_namespace_option=True)


def call_for_job(client: QueryClient, endpoint: Endpoint, parameters: Parameters) -> Any:
    """`client.call`, for a command that takes a job and --namespace."""
    return run_for_job(client, lambda deployment: endpoint.function(deployment, parameters))


def run_for_job(client: QueryClient, question: Callable[[Deployment], Awaitable[T]]) -> T:
    """The same for `client.run`."""
    try:
        return client.run(question)
    except HttpStatusError as error:
        if not isinstance(miss := error.__cause__, NoJob):
            raise
    names = [f"{quoted(job.name)} --namespace {quoted(job.namespace)}" for job in miss.jobs]
    if miss.status == 409:
        raise CommandError(_message(str(miss), "Choose one:", names), WRONG_USAGE)
    if names:
        raise CommandError(_message(str(miss), "Did you mean:", names))
    list_jobs = command_line("jobs", *client.arguments)
    raise CommandError(_message(str(miss), "To list them:", [list_jobs]))


def found_or_fail(lookup: Lookup[T], client: QueryClient, *, has_namespace_option: bool) -> T:
    """Return what was found, or end the command with suggestions that suit its options."""
    if lookup.found is not None:
        return lookup.found
    miss = lookup.not_found
    assert miss is not None
    datasets = [_as_arguments(each, has_namespace_option) for each in miss.datasets]
    if miss.kind == "ambiguous":
        raise CommandError(_message(miss.message, "Choose one:", datasets), WRONG_USAGE)
    if near := datasets or miss.near_columns:
        raise CommandError(_message(miss.message, "Did you mean:", near))
    if miss.kind == "column":
        raise CommandError(_message(miss.message, "These are named:", miss.known_columns))
    list_edges = command_line("edges", *client.arguments)
    raise CommandError(_message(miss.message, "To see what is:", [list_edges]))


def _as_arguments(suggestion: Suggestion, has_namespace_option: bool) -> str:
    dataset = suggestion.dataset
    if not suggestion.needs_namespace:
        return quoted(dataset.name)
    if has_namespace_option:
        return f"{quoted(dataset.name)} --namespace {quoted(dataset.namespace)}"
    return quoted(full_name(dataset))


def _message(problem: str, heading: str, suggestions: Sequence[str]) -> str:
    shown = [printable(each) for each in suggestions[:_MAX_SUGGESTIONS]]
    if len(suggestions) > len(shown):
        shown.append(f"and {len(suggestions) - len(shown):,} more")
    return "\n  ".join([f"{printable(problem)}. {heading}", *shown])
