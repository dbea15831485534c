"""The checks that a track must pass when it is made."""

import re
from graphlib import CycleError, TopologicalSorter
from zoneinfo import ZoneInfoNotFoundError

from streamproc.goals.definitions import BUILT_IN_VARIABLES, Goal, Need, TrackFields
from streamproc.goals.partitions import GoalPartitions
from streamproc.goals.templates import has_time_format, variables_in

_SAMPLE_TIME = 1773660600  # 11:30 on a Monday in UTC


def check_track(track: TrackFields) -> None:
    """Raises ValueError, with the goal and the problem."""
    partitions = {}
    for goal in track.goals:
        if goal.name in partitions:
            raise ValueError(f'two goals have the name "{goal.name}"')
        partitions[goal.name] = _checked_partitions(track, goal)
    for goal in track.goals:
        for need in goal.needs or ():
            if need.goal not in partitions:
                raise ValueError(f'{goal.name} needs "{need.goal}", which is no goal of this track')
            if problem := problem_with_need(partitions[goal.name], need, partitions[need.goal]):
                raise ValueError(f"{goal.name} needs {need.goal}, {problem}")
    _check_for_cycles(track)


def problem_with_need(parent: GoalPartitions, need: Need, child: GoalPartitions) -> str | None:
    """Why `parent` cannot need `child` in that way, as the end of a sentence. None if it can."""
    if need.is_shifted and not (parent.calendar and child.calendar):
        return "and a shift needs a time variable in both"
    if child.calendar and not parent.calendar:
        return "which has a time, and has none itself"
    if child is parent and not (need.steps[1] < 0 and parent.goal.start):
        return "which is itself: that takes a shift into the past, and a start date"
    if child is parent and need.unit:
        return "which is itself: that is counted in its own windows, with no unit"
    if unknown := need.set.keys() - child.choices.keys():
        return f"which has no {min(unknown)} to set"
    used = {name for template in need.set.values() for name in variables_in(template)}
    if unfilled := used.difference(parent.goal.variables):
        return f"and nothing fills ${{{min(unfilled)}}}"
    for name, values in child.choices.items():
        if not (values or name in parent.choices or name in need.set):
            return f"and gives it no {name}; set one, or list its values"
    return None


def _check_for_cycles(track: TrackFields) -> None:
    # A goal that needs its own past is no cycle.
    needs = {
        goal.name: {need.goal for need in goal.needs or ()} - {goal.name} for goal in track.goals
    }
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle = " → ".join(reversed(error.args[1]))
        raise ValueError(f"the goals need each other: {cycle}") from None


def _checked_partitions(track: TrackFields, goal: Goal) -> GoalPartitions:
    if unknown := set(goal.variables) - BUILT_IN_VARIABLES.keys() - track.variables.keys():
        raise ValueError(
            f'{goal.name}: unknown variable "{min(unknown)}"; declare it under [variables], '
            f"or use {', '.join(BUILT_IN_VARIABLES)}"
        )
    try:
        partitions = GoalPartitions(track, goal)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f'{goal.name}: unknown time zone "{goal.zone or track.zone}"') from None
    if problem := _problem_with_templates(partitions) or _problem_with_evidence(partitions):
        raise ValueError(f"{goal.name}: {problem}")
    if not _witness_identifies_window(partitions):
        raise ValueError(
            f"{goal.name}: its time variables do not name one window each, as dt and hour do"
        )
    return partitions


def _problem_with_templates(partitions: GoalPartitions) -> str | None:
    goal = partitions.goal
    evidence = goal.all_evidence
    templates = list(goal.partition.values())
    if goal.satisfier:
        templates += goal.satisfier.command
    for each in evidence:
        templates += (text for text in (each.path, each.offset) if isinstance(text, str))
    used = {name for template in templates for name in variables_in(template)}
    if unknown := used.difference(goal.variables):
        return f'unknown variable "{min(unknown)}" in a template'

    if evidence and all(each.path for each in evidence):
        paths = " ".join(each.path or "" for each in evidence)
        in_paths = variables_in(paths)
        if has_time_format(paths):
            in_paths.update(partitions.formats)
        if unused := set(goal.variables) - in_paths:
            return f"no path has ${{{min(unused)}}}, so one witness would stand for another"
    return None


def _problem_with_evidence(partitions: GoalPartitions) -> str | None:
    goal = partitions.goal
    evidence = goal.all_evidence
    if goal.satisfier and not evidence:
        return "a satisfier needs a dataset or evidence, to tell that it is done"
    if not (evidence or goal.needs):
        return "needs a dataset, evidence or needs"
    if any(each.written for each in evidence) and not goal.dataset:
        return "evidence of a write needs a dataset"
    if any(each.watermark and each.offset is None for each in evidence) and not partitions.calendar:
        return "a watermark needs an offset, or a time variable"
    return None


def _witness_identifies_window(partitions: GoalPartitions) -> bool:
    """False for `hour` without `dt`, say: the witness does not parse back to its window."""
    if not partitions.calendar:
        return True
    window = partitions.calendar.at(_SAMPLE_TIME)
    try:
        labels = dict(partitions.node(window, {}).witness)
        return partitions.window_of(labels, partitions.calendar) == window
    except (ValueError, re.error):
        return False
