"""Serves the page's static files. They contain no data, so any site may link to them."""

from collections.abc import Iterator
from hashlib import blake2b
from pathlib import Path

from aiohttp.web import Request, Response, StreamResponse

from streamproc.web.context import AppContext
from streamproc.web.route import Route

_PAGE_DIRECTORY = Path(__file__).parent / "page"

_CONTENT_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
}
_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)


def _file_route(path: str, file: Path) -> Route:
    async def handler(context: AppContext, request: Request) -> StreamResponse:
        body = file.read_bytes()
        headers = {
            "Content-Security-Policy": _SECURITY_POLICY,
            "Referrer-Policy": "no-referrer",
            "Cache-Control": "no-cache",  # or an upgrade could mix old modules with new
            "ETag": f'"{blake2b(body, digest_size=8).hexdigest()}"',
        }
        if request.headers.get("If-None-Match") == headers["ETag"]:
            return Response(status=304, headers=headers)
        return Response(
            body=body, headers=headers, content_type=_CONTENT_TYPES[file.suffix], charset="utf-8"
        )

    return Route("GET", path, "page", handler)


def routes() -> Iterator[Route]:
    """One route for each file, so that a request's path is never used to open one."""
    yield _file_route("/", _PAGE_DIRECTORY / "index.html")
    for file in sorted(_PAGE_DIRECTORY.rglob("*")):
        if file.suffix in _CONTENT_TYPES and file.suffix != ".html":
            yield _file_route(f"/page/{file.relative_to(_PAGE_DIRECTORY).as_posix()}", file)
