"""Tracks: loading them from files, and choosing the one that a user means."""

from pathlib import Path

from streamproc.config.loading import ConfigError, read_toml
from streamproc.goals.definitions import TrackFields
from streamproc.goals.validation import check_track


class Track(TrackFields, frozen=True):
    """A set of goals, validated when it is made. Raises ValueError."""

    def __post_init__(self) -> None:
        check_track(self)


def load_track(path: Path) -> Track:
    """Raises ConfigError. In a track, `${NAME}` is a goal's variable and not the environment's."""
    return read_toml(path, Track, expand=False)


def read_tracks(directory: str | None) -> tuple[list[Track], dict[Path, str]]:
    """The good tracks under a directory, the highest version first, and each other file's fault.

    Raises ConfigError if there is no such directory.
    """
    if not directory:
        return [], {}
    if not Path(directory).is_dir():
        raise ConfigError(f"goals.tracks: {directory} is not a folder")
    loaded: dict[tuple[tuple[int, ...], str], tuple[Path, Track]] = {}
    faults: dict[Path, str] = {}
    repeated = set()
    for path in sorted(Path(directory).rglob("[!.]*.toml")):
        try:
            track = load_track(path)
        except ConfigError as error:
            faults[path] = str(error).removeprefix(f"{path}: ")
            continue
        key = (_version_numbers(track), track.id)
        first, _ = loaded.setdefault(key, (path, track))
        if first != path:
            faults[path] = f"{first} is also {track.name} {track.version}"
            repeated.add(key)
    return [loaded[key][1] for key in sorted(loaded.keys() - repeated, reverse=True)], faults


def load_tracks(directory: str | None, wanted: str | None = None) -> list[Track]:
    """Every track under a directory, the highest version first. Raises ConfigError.

    A faulty file may be the latest version of any track, so it is passed over only if `wanted`
    is a good track with its version.
    """
    tracks, faults = read_tracks(directory)
    if faults and wanted not in [f"{track.id}@{track.version}" for track in tracks]:
        path, fault = next(iter(faults.items()))
        raise ConfigError(f"{path}: {fault}")
    return tracks


def latest_versions(tracks: list[Track]) -> list[Track]:
    """The highest version of each track that `load_tracks` gave, by id."""
    latest = {track.id: track for track in reversed(tracks)}
    return [latest[track_id] for track_id in sorted(latest)]


def choose_track(tracks: list[Track], wanted: str | None, goal: str) -> Track:
    """The one track with that goal. Raises LookupError, which lists the choices.

    `wanted` is NAME[~USER[~VARIANT]][@VERSION]. Without it, the latest version of every track
    that has no user or variant is considered.
    """
    if wanted:
        track_id, _, version = wanted.partition("@")
        named = [track for track in tracks if track.id == track_id]
        candidates = [track for track in named if version in ("", track.version)][:1]
    elif len(tracks) == 1:
        candidates = tracks
    else:
        candidates = [track for track in latest_versions(tracks) if track.id == track.name]
    if not tracks:
        raise LookupError("there is no track; give --track FILE, or set goals.tracks")
    if not candidates:
        known = ", ".join(f"{track.id}@{track.version}" for track in tracks)
        raise LookupError(f'there is no track "{wanted or ""}", only {known}')

    with_goal = [track for track in candidates if any(each.name == goal for each in track.goals)]
    if len(with_goal) > 1:
        ids = " and ".join(track.id for track in with_goal)
        raise LookupError(f'"{goal}" is a goal of {ids}; name the track')
    if not with_goal:
        known = ", ".join(each.name for track in candidates for each in track.goals)
        raise LookupError(f'there is no goal "{goal}", only {known}')
    return with_goal[0]


def _version_numbers(track: Track) -> tuple[int, ...]:
    """Always three, so that 1.2 and 1.2.0 are the same version."""
    return (*map(int, track.version.split(".")), 0, 0)[:3]
