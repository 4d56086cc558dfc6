"""The peer behind Ray Serve with its default settings. It reads no feature store and logs nothing of its own.

python -m benchmarks.peer_server BUNDLE_FOLDER ITEMS PORT
"""

import sys
from typing import Any

import numpy as np
import torch

from afterclick.inference.bundle import load_bundle
from afterclick.runtime import ray_session
from afterclick.settings import Settings
from afterclick.storage import Location
from benchmarks.peer import peer_of


class Peer:
    def __init__(self, bundle: str, items: int) -> None:
        ours = load_bundle(Location(bundle)).ranker.network
        self.model, self.length = peer_of(ours).eval(), ours.sizes.history
        self.index = {f"i{item}": item % ours.sizes.item_fields[0] for item in range(items)}
        self.categories = torch.randint(ours.sizes.item_fields[1], ours.sizes.item_fields[:1])

    async def __call__(self, request: Any) -> dict[str, Any]:
        body = await request.json()
        candidates = body["candidates"]
        items = torch.from_numpy(np.array([self.index.get(item, 0) for item in candidates]))
        trigger = torch.full_like(items, self.index.get(body["trigger_id"], 0))
        past = items[: self.length].expand(len(items), -1)
        rows = {"user": torch.zeros_like(items)}
        for prefix, indices in {"": items, "trigger_": trigger, "past_": past}.items():
            rows |= {f"{prefix}item": indices, f"{prefix}category": self.categories[indices]}
        with torch.inference_mode():
            scores, top = self.model(rows).topk(body["k"])
        return {
            "items": [
                {"item_id": candidates[i], "score": s}
                for i, s in zip(top.tolist(), scores.tolist(), strict=True)
            ]
        }


def main(bundle: str, items: str, port: str) -> None:
    with ray_session(Settings.from_environment(), for_serve=True):
        from ray import serve

        serve.start(http_options={"host": "127.0.0.1", "port": int(port)})
        serve.run(serve.deployment(Peer).bind(bundle, int(items)))
        print("ready", flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
