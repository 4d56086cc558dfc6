"""Whom an event is stored under: its visitor and any customer, or nobody if the visitor refuses consent."""

from typing import TYPE_CHECKING

from afterclick.eventlog.request_ids import ANONYMOUS, RequestSigner, Served

if TYPE_CHECKING:
    from afterclick.eventlog.events import Incoming


def as_stored(
    event: "Incoming", request: Served | None, signer: RequestSigner
) -> tuple["Incoming", Served | None]:
    """`request` is what the event's request id says, if it is one of ours."""
    if not event.personalise or (request and request.user_id == ANONYMOUS):
        event, request = _anonymous(event, request, signer)
    if event.event == "refund":  # it counts where its purchase did
        return event._replace(request_id=None), None
    # Training tells from the impressions whose history a request read.
    is_decided = request and (request.customer_id or event.event == "impression")
    if request and is_decided and event.customer_id != request.customer_id:
        event = event._replace(customer_id=request.customer_id)
    return event, request


def _anonymous(
    event: "Incoming", request: Served | None, signer: RequestSigner
) -> tuple["Incoming", Served | None]:
    """Ids that could lead back to the visitor become hashes, by which retries and refunds are still known."""

    def hashed(name: str | None) -> str | None:
        return name and signer.pseudonym(event.user_id, name)

    request = request if request and request.user_id == ANONYMOUS else None
    hidden = event._replace(
        user_id=ANONYMOUS,
        customer_id=None,
        request_id=event.request_id if request else hashed(event.request_id),
        event_id=hashed(event.event_id),
        order_id=hashed(event.order_id),
    )
    return hidden, request
