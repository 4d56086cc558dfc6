"""From the files that a config names to a validated, labelled and split Log."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from afterclick.clock import iso
from afterclick.config.root import Config
from afterclick.data.assemble.customers import name_visitors, set_logins_apart
from afterclick.data.assemble.origins import add_server_events, survey
from afterclick.data.assemble.requests import add_flagged_clicks, drop_exported, drop_repeats, name_requests
from afterclick.data.assemble.split import SplitBoundaries, split_requests
from afterclick.data.assemble.steps import assemble, define_assembled
from afterclick.data.catalogue import merge_items, read_items, read_users, vector_columns, with_types
from afterclick.data.column_types import ColumnType
from afterclick.data.events import context_columns, read_events, set_refunds_apart
from afterclick.data.forgotten import NOBODY, Forgotten, drop_forgotten
from afterclick.data.log import Log, LogSummary
from afterclick.data.read.accounts import RowAccounts
from afterclick.data.schema import SPLITS
from afterclick.data.validation.catalogue import catalogue_checks
from afterclick.data.validation.data_docs import write_data_docs
from afterclick.data.validation.events import event_checks
from afterclick.data.validation.labels import label_checks
from afterclick.data.validation.leakage import leak_checks
from afterclick.data.validation.objective import objective_checks
from afterclick.data.validation.reading import reading_checks
from afterclick.data.validation.requests import request_checks
from afterclick.data.validation.result import InvalidLogError, Validation
from afterclick.data.validation.suite_files import load_suites
from afterclick.data.validation.totals import LogTotals, count_events, count_items
from afterclick.data.validation.typed_columns import item_types, typed_column_checks
from afterclick.data.validation.user_suites import run_user_suites
from afterclick.data.validation.validator import Validator
from afterclick.data.window import keep_window
from afterclick.data.workspace import Workspace, open_workspace
from afterclick.data.writer import write_tables
from afterclick.progress import Progress, silent
from afterclick.storage import Location


def prepare_log(
    config: Config,
    out: Location | None,
    *,
    server_events: Location | None = None,
    received_before: int | None = None,
    forgotten: Forgotten = NOBODY,
    live_types: Mapping[str, ColumnType] = {},
    rejects: Location | None = None,
    data_docs: Location | None = None,
    progress: Progress = silent,
) -> Validation:
    """Check the data and, unless `out` is None, store it there as a Log.

    Unusable rows go to the CSV file `rejects`, and the suites with their results to the folder `data_docs`.
    A failed check raises InvalidLogError, and stores no Log.
    Item columns keep their `live_types` if they can.
    """
    suites = load_suites(config)
    with open_workspace(config.data.time_zone) as space:
        progress("Reading the log", 0, 3)
        accounts = _read(space, config, server_events, received_before)
        left_out = drop_forgotten(space, forgotten)
        set_logins_apart(space)
        validator = Validator(space)
        user_checks = list(run_user_suites(validator, suites, accounts))  # before any row is merged or added
        history = merge_items(space, config, accounts)
        window_from, notes = keep_window(space, config.split)
        notes += left_out + name_visitors(space)
        repeats = drop_repeats(space)
        set_refunds_apart(space)
        origins = survey(space)  # while a file still has the impressions that it shares with the server
        exported = drop_exported(space)
        name_requests(space)
        add_flagged_clicks(space)
        totals = count_events(space)
        checks = validator.run(reading_checks(config.data, accounts))
        checks += validator.run(event_checks(space, config.data, accounts.tables["events"], repeats))
        if config.data.items:
            checks += validator.run(catalogue_checks(space, accounts.tables["items"]))
        types, type_checks = item_types(space, config, live_types)
        checks += validator.run([*typed_column_checks(space, config), *type_checks])
        notes += accounts.notes
        if exported:
            notes.append(f"{exported:,} events of the files are in the server's log too, and count once.")

        progress("Reading the log", 1, 3)
        boundaries = None
        if totals.first is not None and accounts.share("events") <= config.data.max_rejected:
            notes += assemble(space, config, origins)
            boundaries = split_requests(space, config)
            define_assembled(space)
            checks += validator.run(request_checks(config, origins))
            checks += validator.run(label_checks(space, config.data, boundaries))
            checks += validator.run(objective_checks(config))
            checks += validator.run(leak_checks(space, config))
            notes += boundaries.notes
            if boundaries.sampled:
                notes.append(
                    "Scores will rank items but will not be click probabilities, so bids are refused."
                )

        progress("Reading the log", 2, 3)
        checks += user_checks
        ok, reasons = all(check.status != "failed" for check in checks), accounts.by_reason()
        if reasons and rejects:
            accounts.save(rejects)
        elif rejects:
            rejects.delete()  # an earlier one would pass for this log's
        requests = dict(space.rows("SELECT split, count(*) FROM requests GROUP BY 1")) if boundaries else {}
        validation = Validation(
            ok=ok,
            events=totals.events | ({"refund": totals.refunds} if totals.refunds else {}),
            users=totals.users,
            items=totals.items,
            anonymous_share=totals.anonymous_share,
            orders=totals.orders,
            value=totals.value,
            refunded=totals.refunded,
            revenue=totals.revenue,
            catalogue=count_items(space),
            tables=accounts.tables,
            first=_iso(totals.first),
            last=_iso(totals.last),
            rejected=sum(reasons.values()),
            rejected_by_reason=reasons,
            rejected_file=rejects.url if reasons and rejects else None,
            duplicates=repeats + exported,
            window_from=_iso(window_from),
            requests={split: requests.get(index, 0) for index, split in enumerate(SPLITS)},
            validation_from=_iso(boundaries.validation_from if boundaries else None),
            test_from=_iso(boundaries.test_from if boundaries else None),
            sampled=bool(boundaries and boundaries.sampled),
            checks=checks,
            notes=notes,
            data_docs=write_data_docs(validator, data_docs, ok=ok).url if data_docs else None,
        )
        progress("Reading the log", 3, 3)
        if boundaries is None or not validation.ok:
            raise InvalidLogError(validation)
        if out is not None:
            (out / "summary.json").delete()  # it is written last, and marks a whole Log
            typed = partial(with_types, known=types, reading=config.data, accounts=accounts)
            fingerprint = write_tables(
                space, out, context_columns(config), vector_columns(config), typed, history, progress
            )
            summary = _summary(totals, boundaries, fingerprint, received_before)
            Log(out, replace(summary, forgettings=forgotten.through)).save_summary()
        return validation


@contextmanager
def temporary_log(config: Config) -> Iterator[tuple[Log, Location]]:
    """The config's files as a Log, and a scratch folder beside it, for a command that keeps neither."""
    with tempfile.TemporaryDirectory(prefix="afterclick-") as folder:
        scratch = Location(folder)
        prepare_log(config, scratch / "log")
        yield Log.open(scratch / "log"), scratch


def _read(
    space: Workspace, config: Config, server_events: Location | None, received_before: int | None
) -> RowAccounts:
    accounts = RowAccounts(space)
    read_events(space, config, accounts)
    read_items(space, config, accounts)
    read_users(space, config, accounts)
    space.run("""
        ALTER TABLE events ADD received_at TIMESTAMPTZ; ALTER TABLE events ADD requested_at TIMESTAMPTZ;
        ALTER TABLE events ADD sampled BOOLEAN DEFAULT false""")
    if server_events is not None:
        add_server_events(space, server_events, received_before)
    return accounts


def _summary(
    totals: LogTotals, boundaries: SplitBoundaries, fingerprint: str, received_before: int | None
) -> LogSummary:
    return LogSummary(
        events=totals.events,
        users=totals.users,
        items=totals.items,
        first=totals.first or 0,
        last=totals.last or 0,
        validation_from=boundaries.validation_from,
        test_from=boundaries.test_from,
        sampled=boundaries.sampled,
        fingerprint=fingerprint,
        received_before=received_before,
        refit=boundaries.refit,
    )


def _iso(instant: int | None) -> str | None:
    return None if instant is None else iso(instant)
