from dataclasses import replace

import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from afterclick.errors import InputError
from afterclick.serving.access import AccessControl, check_exposure

CLIENT_ROUTES = ["/v1/rank", "/v1/events", "/docs", "/openapi.json"]
ADMIN_ROUTES = ["/", "/study", "/metrics", "/v1/items"]


def guarded(settings, **tokens) -> TestClient:
    return TestClient(
        AccessControl(PlainTextResponse("in"), replace(settings, **tokens)), "http://localhost:8000"
    )


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "shop.example", ""])
def test_an_address_beyond_loopback_needs_a_token(local_settings, host):
    with pytest.raises(InputError, match="AFTERCLICK_TOKEN"):
        check_exposure(host, local_settings)
    check_exposure(host, replace(local_settings, token="client"))


def test_the_two_tokens_must_differ(local_settings):
    with pytest.raises(InputError, match="must differ"):
        check_exposure("127.0.0.1", replace(local_settings, token="same", admin_token="same"))


@pytest.mark.parametrize("path", CLIENT_ROUTES + ADMIN_ROUTES)
def test_each_token_opens_its_own_routes(local_settings, path):
    client = guarded(local_settings, token="client", admin_token="admin")

    assert client.get(path).status_code == 401
    assert client.get(path, headers=bearer("wrong")).status_code == 401
    assert client.get(path, headers={"Authorization": "Basic x"}).status_code == 401
    assert client.get(path, headers=bearer("client")).status_code == (200 if path in CLIENT_ROUTES else 403)
    assert client.get(path, headers=bearer("admin")).status_code == 200
    assert client.get(path, auth=("anyone", "admin")).status_code == 200


@pytest.mark.parametrize("near_miss", ["c", "clien", "client2", "CLIENT", "admi", "admin2"])
def test_only_the_whole_token_will_do(local_settings, near_miss):
    client = guarded(local_settings, token="client", admin_token="admin")

    assert client.get("/v1/rank", headers=bearer(near_miss)).status_code == 401


def test_without_an_admin_token_nothing_opens_the_console(local_settings):
    client = guarded(local_settings, token="client")

    assert client.get("/", headers=bearer("client")).status_code == 403
    assert client.get("/", headers={"Authorization": "Bearer"}).status_code == 401


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_health_checks_need_no_token(local_settings, path):
    assert guarded(local_settings, token="client").get(path).status_code == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Origin": "http://localhost:8000"}, 200),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, 403),
        ({"Host": "rebound.example:8000", "Origin": "http://rebound.example:8000"}, 403),
    ],
)
def test_pages_on_other_origins_are_kept_from_a_local_server(local_settings, headers, status):
    response = guarded(local_settings).post("/v1/events", headers=headers)

    assert response.status_code == status
    assert "access-control-allow-origin" not in response.headers
