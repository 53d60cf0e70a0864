"""Named tokens, and the browser sessions that are opened with them. Only hashes are stored."""

import hashlib
import re
import secrets
from enum import StrEnum
from typing import NamedTuple

from statebound import limits
from statebound.errors import ConflictError, InputError, NotFoundError
from statebound.store import workspace
from statebound.store.protocol import Transaction
from statebound.values import clean_text

OWNER = "owner"
"""The name of the token that a server is started with, which is never stored."""

_NAME = re.compile(rf"\w[\w.@+' -]{{0,{limits.NAME_CHARACTERS - 1}}}")
_SELECT = "SELECT name, role, created_at FROM tokens WHERE revoked_at IS NULL"


class Role(StrEnum):
    VIEWER = "viewer"
    SUBMITTER = "submitter"
    APPROVER = "approver"
    OPERATOR = "operator"


class Token(NamedTuple):
    name: str
    role: str
    created_at: int


def new_secret() -> str:
    return f"sb_{secrets.token_hex(32)}"


def digest(secret: str) -> str:
    """A fast hash is enough, since a stored secret is 256 random bits."""
    return hashlib.sha256(secret.encode()).hexdigest()


def add(tx: Transaction, name: str, role: Role, secret: str) -> Token:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"a token's name is 1 to {limits.NAME_CHARACTERS} letters, digits, spaces or marks from . @ + ' - _, "
            f"and {name!r} is not"
        )
    if name == OWNER:
        raise InputError(f"the name {OWNER} is kept for the token that a server is started with. Choose another")
    if tx.query(f"{_SELECT} AND name = ?", (name,)):
        raise ConflictError(f"there is already a token named {name}. Revoke it first, or choose another name")
    sql = "INSERT INTO tokens (hash, name, role, created_at) VALUES (?, ?, ?, ?)"
    tx.execute(sql, (digest(secret), name, role.value, tx.now))
    workspace.note(tx, "", "token_added", name=name, role=role.value)
    return Token(name, role.value, tx.now)


def revoke(tx: Transaction, name: str) -> Token:
    rows = tx.query(f"{_SELECT} AND name = ?", (clean_text(name),))
    if not rows:
        raise NotFoundError(f"there is no token named {name!r}. `statebound token list` lists them")
    tx.execute("UPDATE tokens SET revoked_at = ? WHERE name = ? AND revoked_at IS NULL", (tx.now, name))
    workspace.note(tx, "", "token_revoked", name=name)
    return Token._make(rows[0])


def live(tx: Transaction) -> list[Token]:
    return sorted(map(Token._make, tx.query(_SELECT)))


def find(tx: Transaction, hash: str) -> Token | None:
    rows = tx.query(f"{_SELECT} AND hash = ?", (hash,))
    return Token._make(rows[0]) if rows else None


def open_session(tx: Transaction, hash: str, token: str, for_ms: int) -> None:
    tx.execute("DELETE FROM sessions WHERE expires_at <= ?", (tx.now,))
    tx.execute("INSERT INTO sessions (hash, token, expires_at) VALUES (?, ?, ?)", (hash, token, tx.now + for_ms))


def session_token(tx: Transaction, hash: str) -> str | None:
    rows = tx.query("SELECT token FROM sessions WHERE hash = ? AND expires_at > ?", (hash, tx.now))
    return rows[0][0] if rows else None


def close_session(tx: Transaction, hash: str) -> None:
    tx.execute("DELETE FROM sessions WHERE hash = ?", (hash,))
