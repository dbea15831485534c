"""Finding a track: a file, or the latest version in the configured folder."""

from pathlib import Path

from streamproc.config.loading import ConfigError, read_toml
from streamproc.goals.definitions import TrackFields
from streamproc.goals.validation import check_track


class Track(TrackFields, frozen=True):
    """A set of goals, validated when it is made. Raises ValueError."""

    def __post_init__(self) -> None:
        check_track(self)


def load_track(path: Path) -> Track:
    """Raises ConfigError. `${NAME}` is a variable here, and not the environment."""
    return read_toml(path, Track, expand=False)


def load_folder(folder: str | None) -> list[Track]:
    """The latest version of each comes first."""
    if folder and not Path(folder).is_dir():
        raise ConfigError(f"goals.tracks: {folder} is not a folder")
    found: dict[tuple[tuple[int, ...], str], tuple[Path, Track]] = {}
    for path in sorted(Path(folder).rglob("[!.]*.toml")) if folder else ():
        track = load_track(path)
        version = (*map(int, track.version.split(".")), 0, 0)[:3]
        if (other := found.setdefault((version, track.id), (path, track))[0]) != path:
            raise ConfigError(f"{path}: {other} is also {track.name} {track.version}")
    return [found[key][1] for key in sorted(found, reverse=True)]


def latest(tracks: list[Track]) -> list[Track]:
    return sorted({track.id: track for track in reversed(tracks)}.values(), key=lambda t: t.id)


def choose(tracks: list[Track], wanted: str | None, goal: str) -> Track:
    """`wanted` is NAME[~USER[~VARIANT]][@VERSION]. With none, the goal tells the track."""
    name, _, version = (wanted or "").partition("@")
    if wanted:
        found = [t for t in tracks if t.id == name and version in ("", t.version)][:1]
    else:
        found = [t for t in latest(tracks) if t.id == t.name or len(tracks) == 1]
    if not found:
        known = ", ".join(f"{track.id}@{track.version}" for track in tracks)
        raise LookupError(
            f'there is no track "{wanted or ""}", only {known}'
            if known
            else "there is no track; give --track FILE, or set goals.tracks"
        )
    having = [track for track in found if any(each.name == goal for each in track.goals)]
    if len(having) > 1:
        raise LookupError(
            f'"{goal}" is a goal of {" and ".join(t.id for t in having)}; name the track'
        )
    if not having:
        raise LookupError(
            f'there is no goal "{goal}", only {", ".join(g.name for t in found for g in t.goals)}'
        )
    return having[0]
