"""Serves aiohttp handlers on Faust's web server, which takes only view classes."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from aiohttp.web import Request, StreamResponse
from faust import App
from faust.web import View

Handler = Callable[[Request], Awaitable[StreamResponse]]


def add_views(app: App, handlers: Iterable[tuple[str, str, Handler]]) -> None:
    """Serve each handler under its method and path."""
    for method, path, handler in handlers:
        app.page(path)(_view(method, path, handler))


def _view(method: str, path: str, handler: Handler) -> type[View]:
    async def handle(self: View, request: Any, **_: str) -> Any:
        return await handler(request)

    return type(f"View{path}", (View,), {method.lower(): handle})
