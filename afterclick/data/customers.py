"""Whose history an event is part of: a customer's, or else the visitor's on whose device it happened.

An event that names a customer is a login on its device. What the visitor did since the last login joins
that customer, unless the last login was another customer's. Either way, the device's history starts afresh.
`online.logins` applies this rule to one event at a time, and the SQL here to a whole log.
"""

LOGIN = "login"  # the kind of event that the server logs when a rank request is the login

# No user's id can hold a NUL, so these can never be a visitor's.
_CUSTOMER, _SHARED, _ENDED = "\0customer ", "\0shared ", "\0until "


def customer_history_id(customer_id: str) -> str:
    return _CUSTOMER + customer_id


def history_id(user_id: str, customer_id: str | None) -> str:
    """The online row that a request reads, and that an event goes to."""
    return customer_history_id(customer_id) if customer_id else user_id


def shared_device_id(user_id: str) -> str:
    """What is noted as forgotten for a visitor whose other customers keep their events."""
    return _SHARED + user_id


def customer_of(history: str) -> str | None:
    """None for a visitor's history."""
    return history.removeprefix(_CUSTOMER) if history.startswith(_CUSTOMER) else None


def has_ended(history: str) -> bool:
    """Whether it is what a visitor had until a login. Only a data set keeps those."""
    return history.startswith(_ENDED)


def visitor_of(history: str) -> str:
    return history.removeprefix(_ENDED).partition(" ")[2] if has_ended(history) else history


def _prefixed(prefix: str, value: str) -> str:
    return f"(chr(0) || '{prefix[1:]}' || {value})"


def customer_history_sql(customer_id: str) -> str:
    return _prefixed(_CUSTOMER, customer_id)


def shared_device_sql(user_id: str) -> str:
    return _prefixed(_SHARED, user_id)


def visitor_history_sql(user_id: str, next_login: str) -> str:
    """`next_login` is the number of the login that ends the history, or null."""
    ended = _prefixed(_ENDED, f"{next_login} || ' ' || {user_id}")
    return f"coalesce({ended}, {user_id})"


def with_logins(events: str) -> str:
    """SQL for a query's events, which have user_id, customer_id, known_at and time, and these columns more.

    `login` numbers those that end a visitor's history or change the device's customer. Any event without
    a customer has the number and the instant of the next, as `next_login` and `next_login_at`.
    `owner` is the customer to whom an event belongs in the end, if any.
    """
    order = "PARTITION BY user_id ORDER BY known_at, time, customer_id NULLS FIRST"
    return f"""
        WITH placed AS (
            SELECT *, row_number() OVER ({order}) AS _place FROM ({events})
        ), marked AS (
            SELECT *, customer_id IS NOT NULL
                AND customer_id IS DISTINCT FROM lag(customer_id) OVER device AS _is_login
            FROM placed WINDOW device AS (PARTITION BY user_id ORDER BY _place)
        ), counted AS MATERIALIZED (
            SELECT *, sum(_is_login::INTEGER) OVER (PARTITION BY user_id ORDER BY _place)::BIGINT AS _logins
            FROM marked
        ), logins AS (
            SELECT user_id, customer_id, known_at, _logins,
                coalesce(customer_id = lag(customer_id) OVER device, true) AS joins
            FROM counted WHERE _is_login WINDOW device AS (PARTITION BY user_id ORDER BY _logins)
        )
        SELECT event.* EXCLUDE (_place, _is_login, _logins), if(_is_login, event._logins, NULL) AS login,
            next._logins AS next_login, next.known_at AS next_login_at,
            coalesce(event.customer_id, if(joins, next.customer_id, NULL)) AS owner
        FROM counted AS event LEFT JOIN logins AS next ON next.user_id = event.user_id
            AND next._logins = if(event.customer_id IS NULL, event._logins + 1, NULL)"""
