"""The browser console: its static pages, and the routes that only it needs."""

from collections.abc import Callable, Mapping
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from statebound.machine.spec import Machine

_STATIC = Path(__file__).with_name("static")


def install(app: FastAPI, machines: Mapping[str, Machine], viewer: Callable[..., object]) -> None:
    """Serve the console at `/`. `viewer` is the dependency that lets the viewer role through."""
    app.mount("/console", StaticFiles(directory=_STATIC))

    @app.get("/", include_in_schema=False)
    def shell() -> FileResponse:
        return FileResponse(_STATIC / "index.html")
