"""A browser exchanges its token for a cookie that no script can read."""

from fastapi import APIRouter, HTTPException, Request, Response

from statebound.server import documents
from statebound.server.access import COOKIE, RIGHTS, SESSION_SECONDS, Caller, Viewer
from statebound.server.problems import reply
from statebound.server.service import Served

router = APIRouter(prefix="/api/session", tags=["session"])


@router.post("", response_model=documents.Session)
async def sign_in(request: Request, service: Served, caller: Viewer) -> Response:
    """Set a session cookie for the bearer token. The session ends when the token is revoked."""
    if caller.session:
        raise HTTPException(403, "a session cannot renew itself. Sign in with a token")
    response = _describe(caller)
    response.set_cookie(
        COOKIE,
        await service.keys.sign_in(caller),
        max_age=SESSION_SECONDS,
        secure=request.url.scheme == "https" or service.public_url.startswith("https:"),
        httponly=True,
        samesite="strict",
    )
    return response


@router.get("", response_model=documents.Session)
async def get_session(caller: Viewer) -> Response:
    return _describe(caller)


@router.delete("", status_code=204)
async def sign_out(service: Served, caller: Viewer) -> Response:
    await service.keys.sign_out(caller)
    response = Response(status_code=204)
    response.delete_cookie(COOKIE, httponly=True, samesite="strict")
    return response


def _describe(caller: Caller) -> Response:
    return reply({"name": caller.name, "role": caller.role, "can": RIGHTS[caller.role]})
