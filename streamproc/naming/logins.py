"""Drops the user and the password that come before the `@` of an address."""

import re

from streamproc.naming.parameters import parameters_in
from streamproc.naming.stores import CONTAINER_SCHEMES, PATH_SCHEMES, Files, store_of

_MAX_AT_SIGNS = 8  # that are tried as the end of a password, before the last is taken

_SCHEME = re.compile(r"(?<![\w+:])((?:[\w+-]{1,30}:){0,3}?([\w+-]{1,30}))://")
_USER_AND_COLON = re.compile(r"[^/:\[;?#(]*:")
_USER_ALONE = re.compile(r"[^/;?,#(]*@")
_USER_AND_SLASH = re.compile(r"[\w$#\[\]\"]+/")
_PORT = re.compile(r"\d{1,5}[/;?,#: ]")
_HOST_AND_PORT = re.compile(r"[a-zA-Z\d][\w.-]*:\d{2,5}(?:[/:;?#,]|\Z)")
_HOST_THEN_PATH = re.compile(r"[\w-]+[.:][\w.:-]+/|[\w-]+/.*@[^/]*\.[a-z]{2,7}\Z")
_HOST_THEN_PARAMETERS = re.compile(r"[\w.:,\\\[\]/-]*[?;#:,/( ]+")
_LATER_HOSTS_LOGIN = re.compile(r"(:\d{1,5},)[^/,:@=]*:[^/,@]*@(?=[\w.-]+:\d)")
_AFTER_DRIVER = re.compile(
    r"""(?:\bjdbc:(?:\w+:){1,2}|\boracle:(?:thin:|oci8?:)?)(?=[\w$#\[\]"]+/)""", re.IGNORECASE
)
_BARE_LOGIN = re.compile(r"""(?:\A|(?<==))(?!(?:arn|urn|jdbc|mailto):)([\w.$"-]+)(:(?!//)|/)""")
_SURELY_HOST = re.compile(rf"//|\(|tcp\(|{_HOST_AND_PORT.pattern}")
_HOST_NAME = re.compile(r"[a-zA-Z][\w-]*(?:/\w+)?\Z|[\w.-]+/\w+\Z")


def without_logins(text: str, *, is_address: bool) -> str:
    """`is_address` says that `a/b@c` is a login and a host, and not a path."""
    text = _LATER_HOSTS_LOGIN.sub(r"\1", text)
    if driver := _AFTER_DRIVER.search(text):
        if at := _end_of_password(text, driver.end()):
            text = text[: driver.end()] + text[at:]
    elif "://" not in text.partition("@")[0]:
        text = _without_bare_login(text, is_address)
    position = 0
    while url := _SCHEME.search(text, position):
        position = url.end()
        if at := _end_of_login(text, url):
            # In a scheme such as abfss, what precedes the `@` is a container, and stays.
            container = re.split("[:@]", text[position:at])[0] + "@"
            kept = container if url[2].lower() in CONTAINER_SCHEMES else ""
            text = text[:position] + kept + text[at + 1 :]
    return text


def _end_of_login(text: str, url: re.Match[str]) -> int | None:
    """The place of the `@` before a URL's host, if it has a login."""
    start = url.end()
    store = store_of(url[1])
    has_paths = isinstance(store, Files) or not (store or url[1].lower().startswith("jdbc"))
    if user := _USER_AND_COLON.match(text, start):
        at = _end_of_password(text, user.end(), has_paths=has_paths)
        if at and not (_PORT.match(text, user.end()) and _is_port(text, user, at, has_paths)):
            return at
    if user := _USER_ALONE.match(text, start):
        return user.end() - 1
    if (user := _USER_AND_SLASH.match(text, start)) and url[2].lower() not in PATH_SCHEMES:
        at = _end_of_password(text, user.end())
        is_login = at and (not has_paths or _SURELY_HOST.match(text, at + 1))
        if is_login and not _has_parameters(text[start:at]):
            return at
    return None


def _is_port(text: str, user: re.Match[str], at: int, has_paths: bool) -> bool:
    """Whether the digits after the colon are a host's port, and not the start of a password."""
    between = text[user.end() : at]
    if _has_parameters(between) or "://" in between:
        return True
    if _HOST_AND_PORT.match(text, at + 1):
        return False
    return has_paths or "=" in between


def _end_of_password(text: str, start: int, *, has_paths: bool = False) -> int | None:
    """A password may hold any character, so it ends at the last `@` that can precede a host."""
    last = text.rfind("@", start)
    at = text.find("@", start)
    for _ in range(_MAX_AT_SIGNS):
        if at == last:
            break
        host = _HOST_THEN_PARAMETERS.match(text, at + 1)
        if host and "=" in text[host.end() : last] and _has_parameters(text[at:last]):
            return at
        if has_paths and _HOST_THEN_PATH.match(text, at + 1):
            return at
        at = text.find("@", at + 1)
    return last if last >= 0 else None


def _has_parameters(text: str) -> bool:
    """Only well-known keys count, since a password may hold a `=` too."""
    return any(each.is_login or each.names_dataset for each in parameters_in(text))


def _without_bare_login(text: str, is_address: bool) -> str:
    """`user/password@host` and `user:password@host`, with no scheme."""
    user = _BARE_LOGIN.search(text)
    if not user or (user[2] == ":" and store_of(user[1]) and not user.start()):
        is_user = user and not isinstance(store_of(user[1]), Files)  # `postgres` is a common user
        if not user or not is_user or text.startswith(("thin:", "oci", "@"), user.end()):
            return text
    before = list(parameters_in(text[: user.start()]))
    if user.start() and not (before and before[-1].names_host):
        return text
    at = _end_of_password(text, user.end())
    if not at or _has_parameters(text[user.end() : at]):
        return text
    is_login = is_address or _SURELY_HOST.match(text, at + 1)
    if is_login or (user[2] == ":" and _HOST_NAME.match(text, at + 1)):
        return text[: user.start()] + text[at + 1 :]
    return text
