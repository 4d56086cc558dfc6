import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from afterclick.db.database import open_database
from afterclick.eventlog.request_ids import RequestSigner, Served, may_have_returned
from afterclick.settings import Settings

WHOLE = st.integers(0, 2**62)
SERVED = Served("u", 1_700_000_000_000_000, "v3", "treatment", "test", None, 2, "a1", True, "home")


def signer(settings):
    return RequestSigner(open_database(settings))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(served=st.builds(Served, requested_at=WHOLE, period=WHOLE, trigger_id=st.none() | st.text()))
def test_another_replica_reads_what_was_signed(local_settings, served):
    assert signer(local_settings).verify(signer(local_settings).sign(served), served.user_id) == served


def test_ids_are_unique_and_any_change_voids_them(local_settings):
    ours = signer(local_settings)
    request_id = ours.sign(SERVED, ["a1"])
    assert request_id != ours.sign(SERVED)
    for index, character in enumerate(request_id):
        altered = request_id[:index] + ("B" if character == "A" else "A") + request_id[index + 1 :]
        assert ours.verify(altered, "u") is None
    assert ours.verify(request_id, "v") is None
    assert ours.verify("", "u") is None


def test_another_installation_does_not_accept_them(local_settings, tmp_path):
    other = signer(Settings.from_environment(tmp_path / "other"))
    assert other.verify(signer(local_settings).sign(SERVED), "u") is None


@pytest.mark.parametrize(("returned", "passing"), [(0, 0), (1, 1e-3), (20, 1e-4), (100, 0.05), (2000, 1)])
def test_an_id_admits_every_item_returned_and_few_others_and_stays_short(local_settings, returned, passing):
    items = [f"i{number}" for number in range(returned + 50_000)]
    request_id = signer(local_settings).sign(SERVED, items[:returned])
    admitted = may_have_returned(request_id, items)
    assert all(admitted[:returned])
    assert sum(admitted[returned:]) <= passing * 50_000
    assert len(request_id) <= 255
    assert signer(local_settings).verify(request_id, "u") == SERVED


def test_ids_that_were_given_out_keep_their_items():
    assert may_have_returned("fields.EF50aNwK9w" + "s" * 16, ["a1", "a2", "b1"]) == [True, False, True]
