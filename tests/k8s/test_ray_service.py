from dataclasses import replace

import httpx
import pytest

from afterclick.deployment.store import open_deployments
from tests.support.ray_clusters import serving_cluster


@pytest.mark.system
def test_the_ray_services_own_config_starts_two_replicas_that_need_a_token(trained_home):
    settings = replace(trained_home, token="client-token-0123456789", admin_token="admin-token-0123456789")
    request = {"user_id": "u1", "trigger_id": "i1", "candidates": ["i2", "i3"]}
    with serving_cluster(settings) as url, httpx.Client(base_url=url, timeout=30) as client:
        assert [replica.versions for replica in open_deployments(settings).replicas()] == [["v1"]] * 2
        assert client.get("/-/healthz").is_success  # the pods' readiness probe
        assert client.post("/v1/rank", json=request).status_code == 401

        headers = {
            "Authorization": f"Bearer {settings.token}",
            "Host": "afterclick-serve-svc.afterclick:8000",
        }
        reply = client.post("/v1/rank", json=request, headers=headers).json()
        assert (reply["model"], len(reply["items"])) == ("v1", 2)
