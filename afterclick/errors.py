"""Errors whose message is written for the user, and shown without a traceback."""


class AfterclickError(Exception):
    """Something went wrong that the user did not cause."""

    exit_status = 1


class InputError(AfterclickError):
    """The user's data, config or arguments cannot be used."""

    exit_status = 2
