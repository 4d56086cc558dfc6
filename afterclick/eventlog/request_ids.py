"""Request ids that carry their own attribution, so that it survives the loss of the request's record.

An id is its fields, a dot and a filter of the items returned, and a signature. Format 1 had no filter.
"""

import base64
import hmac
import secrets
from collections.abc import Sequence
from typing import NamedTuple

import orjson
from sqlalchemy import Engine

from afterclick.db.database import writing
from afterclick.db.variables import Variable
from afterclick.eventlog.returned import filter_of, passes

ANONYMOUS = ""  # the user of a request or an event with `personalise: false`

_FORMAT = 2
_USUAL_LENGTH = 255  # the filter makes no id longer, as clients and files keep ids in columns of this size
_SIGNATURE_LENGTH = 16  # characters: 96 bits
_SECRET = Variable("secret", "")


class Served(NamedTuple):
    """Who was answered, when, and by what."""

    user_id: str
    requested_at: int
    model: str
    arm: str
    experiment: str | None = None
    holdout: str | None = None
    period: int = 0
    trigger_id: str | None = None
    trigger_given: bool = False  # by the client, rather than derived from the history
    scenario: str | None = None
    customer_id: str | None = None  # whose history it read, in place of the visitor's


class RequestSigner:
    """Ids are signed with the database's secret, and valid only with the user they were made for.

    An anonymous one is valid with any user, so nothing in it can be traced to one.
    """

    def __init__(self, engine: Engine) -> None:
        with writing(engine, lock="secret") as connection:
            if not _SECRET.get(connection):
                _SECRET.set(connection, secrets.token_hex(32))
            self._secret = bytes.fromhex(_SECRET.get(connection))

    def sign(self, served: Served, item_ids: Sequence[str] | None = None) -> str:
        """Without the items that were returned, the id admits any."""
        # The time comes first, so that ids of one moment lie together in the database's index.
        body = _encode(orjson.dumps([_FORMAT, *served[1:], secrets.token_urlsafe(6)]))
        room = (_USUAL_LENGTH - len(body) - 1 - _SIGNATURE_LENGTH) * 3 // 4
        if item_ids is not None and (returned := filter_of(item_ids, room)):
            body += f".{_encode(returned)}"
        return body + self._signature(served.user_id, body)

    def verify(self, request_id: str, user_id: str) -> Served | None:
        """What an id of ours says; None for any other text, or for another user's id."""
        if not request_id.isascii():
            return None
        body = _body(request_id)
        for signed_for in (user_id, ANONYMOUS):
            if hmac.compare_digest(request_id[len(body) :], self._signature(signed_for, body)):
                return read_request_id(request_id, signed_for)
        return None

    def pseudonym(self, user_id: str, name: str) -> str:
        """A stand-in for one of a user's ids, which tells nothing of either and is no valid signature."""
        return self._signature(user_id, [name])

    def _signature(self, user_id: str, body: str | list[str]) -> str:
        signed = orjson.dumps([user_id, body])
        return _encode(hmac.digest(self._secret, signed, "sha256"))[:_SIGNATURE_LENGTH]


def read_request_id(request_id: str, user_id: str) -> Served:
    """What an id says that was verified before."""
    _format, *fields, _nonce = orjson.loads(_decode(_body(request_id).partition(".")[0]))
    return Served(user_id, *fields)


def may_have_returned(request_id: str, item_ids: Sequence[str]) -> list[bool]:
    """For an id that was verified before. False is certain."""
    return passes(_decode(_body(request_id).partition(".")[2]), item_ids)


def _body(request_id: str) -> str:
    return request_id[:-_SIGNATURE_LENGTH]


def _encode(content: bytes) -> str:
    return base64.urlsafe_b64encode(content).rstrip(b"=").decode()


def _decode(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")
