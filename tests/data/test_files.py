import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from afterclick.config.load import parse_config
from afterclick.data.files import upload
from afterclick.errors import InputError
from afterclick.storage import Location
from tests.support.files import as_csv, browsing, read, write

ROWS = browsing(4)


@pytest.fixture
def site(tmp_path):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_url_is_read_and_its_secrets_stay_out_of_messages(tmp_path, site):
    local = write(tmp_path / "e.csv.gz", as_csv(ROWS))
    write(tmp_path / "wrong.csv", "a,b\n1,2\n")

    assert read(f"http://{site}/e.csv.gz?signature=1") == read(local)
    for name in ("missing.csv", "wrong.csv"):
        with pytest.raises(InputError, match=f"http://{site}/{name}") as raised:
            read(f"http://me:hunter2@{site}/{name}?signature=hunter2")
        assert "hunter2" not in str(raised.value)


def test_uploaded_files_read_the_same_without_their_originals(tmp_path, storage_settings):
    shop = tmp_path / "shop"
    for name in ("one.csv", "folder/deep/a.csv", "days/1/a.csv.gz", "days/2/a.csv.gz", "query/a.csv"):
        write(shop / name, as_csv(ROWS))
    write(shop / "days/private.csv", "not named")
    events = ["one.csv", "folder", "days/*/a.csv.gz", {"sql": "FROM 'query/*.csv'"}]
    config = parse_config({"data": {"events": events}}, folder=shop)
    expected, target = read(config.data.events), Location(storage_settings.storage_url) / "inputs"

    uploaded = upload(config, target)
    shop.rename(tmp_path / "gone")

    assert len(expected.rows) == 5 * len(ROWS)
    assert read(uploaded.data.events) == expected
    assert not (target / "2/private.csv").exists()


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"logs/\*\.csv: no such file"):
        read(str(tmp_path / "logs/*.csv"))
