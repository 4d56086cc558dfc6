"""What clients send and get back. The docstring under each field becomes its entry in /docs."""

from datetime import UTC, datetime
from operator import attrgetter
from typing import Annotated, Any, Literal, NotRequired, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    GetPydanticSchema,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
    with_config,
)
from pydantic_core import PydanticKnownError, core_schema
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from afterclick.clock import micros
from afterclick.config.rules import Rules
from afterclick.data.column_types import LONGEST_VECTOR
from afterclick.data.event_kinds import KindName
from afterclick.data.list_cells import as_text
from afterclick.errors import InputError
from afterclick.eventlog.events import Incoming
from afterclick.serving import limits
from afterclick.serving.context import array_text, within_limit

_NO_NUL = r"^[^\x00]*$"  # PostgreSQL cannot store that character


def _text(longest: int) -> Any:
    return Annotated[str, StringConstraints(min_length=1, max_length=longest, pattern=_NO_NUL)]


def _one_of(*forms: Any, wanted: str) -> GetPydanticSchema:
    """The first form that fits, with one message if none does. Plain text never reaches Python code."""
    return GetPydanticSchema(
        lambda _, handler: core_schema.union_schema(
            [handler.generate_schema(form) for form in forms],
            mode="left_to_right",
            custom_error_type="text",
            custom_error_message=f"Input should be {wanted}",
        )
    )


# What clients send in place of text. A float is refused, since it may already have lost an id's digits.
_INTEGER = Annotated[int, Field(ge=-(2**63), lt=2**64)]
_WHOLE = Annotated[_INTEGER, AfterValidator(str)]
_FLAG = Annotated[bool, AfterValidator(lambda flag: str(flag).lower())]
_ABSENT = Annotated[Literal[""] | None, AfterValidator(lambda _: None)]
_AN_ID = f"a whole number, or text of 1 to {limits.ID_LENGTH} characters without NUL"


def _optional(longest: int) -> GetPydanticSchema:
    wanted = f"a whole number, or text of at most {longest} characters without NUL"
    return _one_of(_text(longest), _ABSENT, _WHOLE, wanted=wanted)


Key = Annotated[str, StringConstraints(min_length=1, max_length=limits.ID_LENGTH, pattern=_NO_NUL)]
Id = Annotated[str, _one_of(Key, _WHOLE, wanted=_AN_ID)]
OptionalId = Annotated[str | None, _optional(limits.ID_LENGTH)]
_NUMBER = Annotated[float, Field(allow_inf_nan=False)]
_MEMBER = Annotated[str | float, _one_of(Key, Literal[""], _INTEGER, _NUMBER, wanted="text or a number")]
_ARRAY = Annotated[
    list[_MEMBER], Field(max_length=LONGEST_VECTOR, fail_fast=True), AfterValidator(array_text)
]
ContextValue = Annotated[
    str | None,
    _one_of(
        *(Key, _ABSENT, _WHOLE, _FLAG, Annotated[_NUMBER, AfterValidator(as_text)], _ARRAY),
        wanted=f"a finite number, text of at most {limits.ID_LENGTH} characters without NUL, "
        f"or an array of at most {LONGEST_VECTOR:,} of those",
    ),
]
Context = Annotated[
    dict[Key, ContextValue],
    Field(max_length=limits.CONTEXT_KEYS, fail_fast=True),
    AfterValidator(within_limit),
]
Ids = Annotated[list[Id], Field(max_length=limits.CANDIDATES, fail_fast=True)]
RequestId = Annotated[str | None, _optional(limits.REQUEST_ID_LENGTH)]
Scenario = Annotated[str | None, _optional(limits.SCENARIO_LENGTH)]
Amount = Annotated[float, Field(ge=0, le=limits.AMOUNT, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1, le=limits.CANDIDATES)]
Timestamp = Annotated[AwareDatetime, Field(strict=False, ge=datetime(1970, 1, 1, tzinfo=UTC))]

_FAULTS_SHOWN, _FAULTS_LISTED = 5, 1000
_DOCUMENTED = ConfigDict(use_attribute_docstrings=True)


class Message(BaseModel):
    # A misspelt field would otherwise change the answer without a word.
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)

    @classmethod
    def from_json(cls, body: bytes | bytearray) -> Self:
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            if error.error_count() > _FAULTS_LISTED:  # listing them would take far more memory than the body
                raise InputError(f"body: {error.error_count():,} fields are unknown or wrong.") from None
            faults = error.errors(include_url=False, include_input=False, include_context=False)
            described = [f"{_path(fault['loc'])}: {fault['msg']}" for fault in faults[:_FAULTS_SHOWN]]
            raise InputError("; ".join(described).replace("Value error, ", "")) from None


def _path(location: tuple[int | str, ...]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:64]}" for step in location)
    return "".join(steps).removeprefix(".") or "body"


class RankRequest(Message, Rules):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"user_id": "u1", "trigger_id": "A13", "candidates": ["B4", "C7"]}]}
    )

    user_id: Id
    """Any stable visitor id. It decides the arm."""
    customer_id: OptionalId = None
    """The account, while the visitor is logged in. All of a customer's visitors share one history."""
    personalise: bool = True
    """False reads nothing about the user, and stores the request and its events under no user."""
    trigger_id: OptionalId = None
    """The item just clicked. Default: the user's last click, if it is recent."""
    trigger_ids: Ids | None = None
    """A cart, newest last, in place of `trigger_id`. The model reads the newest 6, and none is retrieved."""
    candidates: Ids | None = None
    """The items to order. Default: retrieval supplies them."""
    k: Count | None = None
    """How many items to return. Default: all the candidates given, or 20 of those retrieved."""
    exclude: Ids | None = None
    """Items never to return."""
    max_per_category: Count | None = None
    """The most items to return from one category."""
    bids: Annotated[dict[Key, Amount], Field(max_length=limits.CANDIDATES, fail_fast=True)] | None = None
    """Order by score × bid. An item that is not listed bids 1."""
    context: Context | None = None
    """Values for the columns that `features.context_columns` names. A list or a vector is an array."""
    scenario: Scenario = None
    """Where the list will be shown. Reports split by it."""
    explain: bool = False
    """Add the intent intensity, and each item's kind of intent."""
    timestamp: Timestamp | None = None
    """The time of the request, on the replay clock. The wall clock ignores it."""

    @property
    def instant(self) -> int | None:
        return micros(self.timestamp) if self.timestamp else None

    @property
    def triggers(self) -> list[str]:
        """Those given, each once and newest last. A `trigger_id` beside a cart is its newest."""
        newest_first = [*filter(None, [self.trigger_id]), *reversed(self.trigger_ids or [])]
        return list(dict.fromkeys(newest_first))[::-1]


@with_config(ConfigDict(use_attribute_docstrings=True, extra="allow"))
class RankedItem(TypedDict):
    """It also has each catalogue column that `fields` names."""

    item_id: str
    score: float
    """The probability of a click, if the reply is `calibrated`."""
    purchase_score: NotRequired[float]
    """The probability of a purchase, from models that predict it."""
    intent: NotRequired[str]
    """With `explain`: similar, complementary or trending."""


@with_config(_DOCUMENTED)
class RankReply(TypedDict):
    request_id: str
    """Send it back with each event on these items."""
    model: str
    arm: str
    """champion, control, treatment (then treatment-2, ...) or holdout."""
    trigger_id: str | None
    """As given, or as derived from the user's clicks."""
    items: list[RankedItem]
    calibrated: bool
    """False for `passthrough`, whose scores are 0, and for a model that learnt from sampled negatives."""
    degraded: bool
    """A store was down or slow, so the user's latest events may be missing from the features."""
    intensity: NotRequired[float | None]
    """With `explain`: how strongly the trigger drives this user, from 0 to 1, if the model estimates it."""


class Event(Message):
    event: KindName
    user_id: Id
    item_id: Annotated[OptionalId, Field(validate_default=True)] = None
    """Required, except in a refund of a whole order."""
    customer_id: OptionalId = None
    """The account, while the visitor is logged in. Default: that of the request, if there is one."""
    order_id: OptionalId = None
    """Purchases that share it are one basket, and a refund names them by it."""
    request_id: RequestId = None
    """From the rank reply that showed the item."""
    event_id: OptionalId = None
    """An event with the same id, kind, user and item as an earlier one is dropped, so retries are safe."""
    timestamp: Timestamp | None = None
    """ISO 8601 with an offset, or epoch seconds or milliseconds. Default: when the server got it."""
    value: Amount | None = None
    """A purchase's value, which sums to GMV, or how much a refund takes off. Its default there is all."""
    revenue: Amount | None = None
    """What the platform charged."""
    position: Annotated[int, Field(ge=0, le=2**31 - 1)] | None = None
    scenario: Scenario = None
    """Used only where there is no request id, which has its own."""
    trigger_id: OptionalId = None
    """Ignored, as are `model` and `arm`: the server takes all three from the request id."""
    model: OptionalId = None
    arm: OptionalId = None
    personalise: bool = True
    """False stores it under no user, as does the request id of a request that was not personalised."""

    @field_validator("item_id")
    @classmethod
    def _required(cls, item_id: str | None, info: ValidationInfo) -> str:
        if item_id is None and info.data.get("event") != "refund":
            raise PydanticKnownError("missing")
        return item_id or ""

    @property
    def instant(self) -> int | None:
        return micros(self.timestamp) if self.timestamp else None

    def incoming(self) -> Incoming:
        return Incoming._make(_incoming_values(self))


_incoming_values = attrgetter(*("instant" if name == "timestamp" else name for name in Incoming._fields))


class EventBatch(Message):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"events": [{"event": "click", "user_id": "u1", "item_id": "C7"}]}]}
    )

    events: Annotated[list[Event], Field(max_length=limits.EVENTS, fail_fast=True)]


@with_config(_DOCUMENTED)
class EventReply(TypedDict):
    accepted: int
    duplicates: int
    unknown_requests: NotRequired[int]
    """Only if there are any: accepted events whose request id this server did not give to that user."""
    not_returned: NotRequired[int]
    """Only if there are any: impressions that were dropped, since their request did not return the item."""


class Refusal(TypedDict):
    detail: str
