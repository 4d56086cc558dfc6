"""Whose history an event is part of: always its visitor's, and at most one customer's.

An event that names a customer is a login on its device. What the visitor did since the last login joins
that customer, unless the last login was another customer's.
`online.logins` applies this rule to one event at a time, and the SQL here to a whole log.
"""

LOGIN = "login"  # the kind of event that the server logs when a rank request is the login

# No user's id can hold a NUL, so these can never be a visitor's.
_CUSTOMER, _SHARED, _TAKEN_OVER = "\0customer ", "\0shared ", "\0taken over "


def customer_history_id(customer_id: str) -> str:
    return _CUSTOMER + customer_id


def history_id(user_id: str, customer_id: str | None) -> str:
    """The online row that a request reads."""
    return customer_history_id(customer_id) if customer_id else user_id


def shared_device_id(user_id: str) -> str:
    """Noted as forgotten for a device that a forgotten customer shared with another."""
    return _SHARED + user_id


def taken_over_id(user_id: str) -> str:
    """Noted as well if its first login on the server was the forgotten customer's.

    That login is deleted, so only this tells that the last of the device's events in files were theirs.
    """
    return _TAKEN_OVER + user_id


def customer_of(history: str) -> str | None:
    """None for a visitor's history."""
    return history.removeprefix(_CUSTOMER) if history.startswith(_CUSTOMER) else None


def _prefixed(prefix: str, value: str) -> str:
    return f"(chr(0) || '{prefix[1:]}' || {value})"


def customer_history_sql(customer_id: str) -> str:
    return _prefixed(_CUSTOMER, customer_id)


def taken_over_sql(user_id: str) -> str:
    return _prefixed(_TAKEN_OVER, user_id)


def with_logins(events: str) -> str:
    """SQL for a query's events, which have user_id, customer_id, known_at and time, with more columns.

    `login` numbers the logins that follow an event without a customer or change the device's customer.
    `last_customer` is that of the latest one so far. An event without a customer also has the
    `next_customer`, and that login's number and instant as `next_login` and `next_login_at`.
    """
    order = "PARTITION BY user_id ORDER BY known_at, time, customer_id NULLS FIRST"
    return f"""
        WITH numbered AS (
            SELECT *, row_number() OVER ({order}) AS _place FROM ({events})
        ), marked AS (
            SELECT *, customer_id IS NOT NULL
                AND customer_id IS DISTINCT FROM lag(customer_id) OVER device AS _is_login
            FROM numbered WINDOW device AS (PARTITION BY user_id ORDER BY _place)
        ), counted AS MATERIALIZED (
            SELECT *, sum(_is_login::INTEGER) OVER (PARTITION BY user_id ORDER BY _place)::BIGINT AS _logins
            FROM marked
        ), turns AS (FROM counted WHERE _is_login)
        SELECT own.* EXCLUDE (_place, _is_login, _logins), if(own._is_login, own._logins, NULL) AS login,
            earlier.customer_id AS last_customer, later.customer_id AS next_customer,
            later._logins AS next_login, later.known_at AS next_login_at
        FROM counted AS own
        LEFT JOIN turns AS earlier ON earlier.user_id = own.user_id AND earlier._logins = own._logins
        LEFT JOIN turns AS later ON later.user_id = own.user_id
            AND later._logins = if(own.customer_id IS NULL, own._logins + 1, NULL)"""
