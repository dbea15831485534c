"""The page's own files. They hold no data, so a link from any site may lead to them."""

from collections.abc import Iterator
from hashlib import blake2b
from pathlib import Path

from aiohttp.web import Request, Response, StreamResponse

from streamproc.web.context import AppContext
from streamproc.web.route import Route

FOLDER = Path(__file__).parent / "page"

_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)


def _route(path: str, file: Path) -> Route:
    async def handler(context: AppContext, request: Request) -> StreamResponse:
        body = file.read_bytes()
        headers = {
            "Content-Security-Policy": _POLICY,
            "Referrer-Policy": "no-referrer",
            "Cache-Control": "no-cache",  # or an upgrade could mix old modules with new
            "ETag": f'"{blake2b(body, digest_size=8).hexdigest()}"',
        }
        if request.headers.get("If-None-Match") == headers["ETag"]:
            return Response(status=304, headers=headers)
        return Response(
            body=body, headers=headers, content_type=_TYPES[file.suffix], charset="utf-8"
        )

    return Route("GET", path, "page", handler)


def routes() -> Iterator[Route]:
    """One for each file, so that no path of a request ever reaches the disk."""
    yield _route("/", FOLDER / "index.html")
    for file in sorted(FOLDER.rglob("*")):
        if file.suffix in _TYPES and file.suffix != ".html":
            yield _route(f"/page/{file.relative_to(FOLDER).as_posix()}", file)
