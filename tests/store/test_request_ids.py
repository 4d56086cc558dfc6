from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from afterclick.settings import Settings
from afterclick.store.database import open_database
from afterclick.store.request_ids import RequestSigner, Served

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
    request_id = ours.sign(SERVED)
    assert request_id != ours.sign(SERVED)
    for index, character in enumerate(request_id):
        altered = request_id[:index] + ("B" if character == "A" else "A") + request_id[index + 1 :]
        assert ours.verify(altered, "u") is None
    assert ours.verify(request_id, "v") is None
    assert ours.verify("", "u") is None


def test_another_installation_does_not_accept_them(local_settings, tmp_path):
    other = signer(Settings.from_environment(tmp_path / "other"))
    assert other.verify(signer(local_settings).sign(SERVED), "u") is None
