"""What is refused when a track is made."""

import re
from graphlib import CycleError, TopologicalSorter
from zoneinfo import ZoneInfoNotFoundError

from streamproc.goals.definitions import BUILT_IN, Goal, Need, TrackFields
from streamproc.goals.partitions import GoalPartitions, slots_of

_SOME_TIME = 1773660600  # 11:30 on a Monday in UTC


def check_track(track: TrackFields) -> None:
    spaces = {}
    for goal in track.goals:
        if goal.name in spaces:
            raise ValueError(f'two goals have the name "{goal.name}"')
        spaces[goal.name] = _space(track, goal)
    for goal in track.goals:
        for need in goal.needs or ():
            if need.goal not in spaces:
                raise ValueError(f'{goal.name} needs "{need.goal}", which is no goal of this track')
            if fault := why_unfit(spaces[goal.name], need, spaces[need.goal]):
                raise ValueError(f"{goal.name} needs {need.goal}, {fault}")
    try:
        TopologicalSorter(
            {g.name: {n.goal for n in g.needs or ()} - {g.name} for g in track.goals}
        ).prepare()
    except CycleError as error:
        raise ValueError(
            f"the goals need each other: {' → '.join(reversed(error.args[1]))}"
        ) from None


def why_unfit(parent: GoalPartitions, need: Need, child: GoalPartitions) -> str | None:
    if (need.unit or need.steps != (0, 0)) and not (parent.calendar and child.calendar):
        return "and a shift needs a time variable in both"
    if child.calendar and not parent.calendar:
        return "which has a time, and has none itself"
    if child is parent and not (need.steps[1] < 0 and parent.goal.start):
        return "which is itself: that takes a shift into the past, and a start date"
    if child is parent and need.unit:
        return "which is itself: that is counted in its own windows, with no unit"
    if stray := need.set.keys() - child.choices.keys():
        return f"which has no {min(stray)} to set"
    if unknown := {s for text in need.set.values() for s in slots_of(text)} - {
        *parent.goal.variables
    }:
        return f"and nothing fills ${{{min(unknown)}}}"
    for name, values in child.choices.items():
        if not (values or name in parent.choices or name in need.set):
            return f"and gives it no {name}; set one, or list its values"
    return None


def _space(track: TrackFields, goal: Goal) -> GoalPartitions:
    if unknown := {*goal.variables} - BUILT_IN.keys() - track.variables.keys():
        raise ValueError(
            f'{goal.name}: unknown variable "{min(unknown)}"; declare it under [variables], '
            f"or use {', '.join(BUILT_IN)}"
        )
    try:
        space = GoalPartitions(track, goal)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f'{goal.name}: unknown time zone "{goal.zone or track.zone}"') from None
    if fault := _why_wrong(space):
        raise ValueError(f"{goal.name}: {fault}")
    return space


def _why_wrong(space: GoalPartitions) -> str | None:
    goal, evidence = space.goal, space.goal.all_evidence
    templates = [*goal.partition.values(), *(goal.satisfier.command if goal.satisfier else ())]
    templates += [
        text for each in evidence for text in (each.path, each.offset) if isinstance(text, str)
    ]
    if unknown := {slot for text in templates for slot in slots_of(text)} - {*goal.variables}:
        return f'unknown variable "{min(unknown)}" in a template'
    if evidence and all(each.path for each in evidence):
        paths = " ".join(each.path or "" for each in evidence)
        formatted = space.formats if re.search(r"\$\{[^}:]*:", paths) else ()
        if unused := {*goal.variables} - slots_of(paths) - {*formatted}:
            return f"no path has ${{{min(unused)}}}, so one witness would stand for another"
    if goal.satisfier and not evidence:
        return "a satisfier needs a dataset or evidence, to tell that it is done"
    if not (evidence or goal.needs):
        return "needs a dataset, evidence or needs"
    if any(each.written for each in evidence) and not goal.dataset:
        return "evidence of a write needs a dataset"
    if any(each.watermark and each.offset is None for each in evidence) and not space.calendar:
        return "a watermark needs an offset, or a time variable"
    return (
        None
        if _names_its_windows(space)
        else "its time variables do not name one window each, as dt and hour do"
    )


def _names_its_windows(space: GoalPartitions) -> bool:
    if not space.calendar:
        return True
    window = space.calendar.at(_SOME_TIME)
    try:
        labels = dict(space.node(window, {}).witness)
        return space.time_of(labels, space.calendar) == window
    except (ValueError, re.error):
        return False
