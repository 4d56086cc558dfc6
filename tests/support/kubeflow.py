"""A loopback server that answers the part of Kubeflow Pipelines' v2beta1 API that `submit` uses.

It stores what it is sent and runs nothing. Every body is checked against the models in `kfp_server_api`,
which are generated from the published API.
"""

import json
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import kfp_server_api
import yaml

_MODELS = {
    "experiments": ("V2beta1Experiment", "experiment_id"),
    "runs": ("V2beta1Run", "run_id"),
    "recurringruns": ("V2beta1RecurringRun", "recurring_run_id"),
    "pipelines": ("V2beta1Pipeline", "pipeline_id"),
    "versions": ("V2beta1PipelineVersion", "pipeline_version_id"),
}


def _check(model: str, body: dict[str, Any]) -> None:
    kind = getattr(kfp_server_api, model)
    fields = {key: kind.openapi_types[name] for name, key in kind.attribute_map.items()}
    for key, value in body.items():
        if isinstance(value, dict) and fields[key].startswith("V2beta1"):
            _check(fields[key], value)
        assert key in fields, f"{model} has no {key}"


class KubeflowServer(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.stored: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.states = ["SUCCEEDED"]  # what each look at a run finds; the last one stays
        self.token: str | None = None

    def store(self, collection: str, body: dict[str, Any]) -> dict[str, Any]:
        model, id_field = _MODELS[collection]
        record = body | {id_field: f"{collection}-{len(self.stored[collection]) + 1}"}
        _check(model, record)
        self.stored[collection].append(record)
        return record


class _Handler(BaseHTTPRequestHandler):
    server: KubeflowServer

    def do_GET(self) -> None:
        self._answer()

    def do_POST(self) -> None:
        self._answer()

    def log_message(self, *_: object) -> None:
        pass

    def _answer(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urlsplit(self.path)
        route = url.path.removeprefix("/apis/v2beta1/").split("/")
        expected = self.server.token and f"Bearer {self.server.token}"
        if route != ["healthz"] and self.headers.get("authorization") != expected:
            status, reply = 401, {"code": 16, "message": "Unauthenticated"}
        else:
            status, reply = self._route(route, dict(parse_qsl(url.query)), body)
        content = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def _route(self, route: list[str], query: dict[str, str], body: bytes) -> tuple[int, dict[str, Any]]:
        server = self.server
        match self.command, *route:
            case "GET", "healthz":
                return 200, {"multi_user": False}
            case "GET", "pipelines" | "experiments" as collection:
                wanted = json.loads(query["filter"])["predicates"][0]["stringValue"]
                found = [record for record in server.stored[collection] if record["display_name"] == wanted]
                return 200, {collection: found, "total_size": len(found)} if found else {}
            case "POST", "pipelines", "upload" | "upload_version" as action:
                collection = "pipelines" if action == "upload" else "versions"
                if any(record["display_name"] == query["name"] for record in server.stored[collection]):
                    return 409, {"code": 6, "message": f"The name {query['name']} already exists."}
                record: dict[str, Any] = {"display_name": query["name"]}
                if collection == "versions":
                    record |= {"pipeline_id": query["pipelineid"], "pipeline_spec": self._uploaded(body)}
                return 200, server.store(collection, record)
            case "POST", "experiments" | "runs" | "recurringruns" as collection:
                return 200, server.store(collection, json.loads(body))
            case "GET", "runs", run_id:
                state = server.states.pop(0) if len(server.states) > 1 else server.states[0]
                return 200, {"run_id": run_id, "state": state}
        return 404, {"code": 5, "message": "Not found"}

    def _uploaded(self, body: bytes) -> dict[str, Any]:
        form = message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + body)
        pipeline, platform = yaml.safe_load_all(form.get_payload(0).get_payload(decode=True))
        return {"pipeline_spec": pipeline, "platform_spec": platform}


@contextmanager
def kubeflow_server() -> Iterator[KubeflowServer]:
    with KubeflowServer() as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
