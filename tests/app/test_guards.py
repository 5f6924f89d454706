"""What the server refuses, and what it leaves behind. Each request goes to the test's server."""

import json
import signal
import socket
import stat
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import quote, urlsplit
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

import oddsmith as om
from app.driver import Server
from oddsmith.app.files import MAX_UPLOAD, open_file
from oddsmith.cli import main

DATA = b"y,x\n0,1\n1,2\n0,3\n1,4\n"


def ask(server, path, body=None, **headers):
    address = urlsplit(server.address)
    connection = HTTPConnection(address.hostname, address.port)
    connection.request("GET" if body is None else "POST", path, body, headers)
    response = connection.getresponse()
    text = response.read().decode()
    connection.close()
    return response.status, response.headers, text


def new_tab(server):
    root = urlsplit(server.address).path
    return root + ask(server, root)[1]["Location"].removesuffix("data")


def test_nothing_is_served_without_the_token(server):
    tab = new_tab(server)
    _, token, name, _ = tab.split("/")
    assert len(token) >= 32
    for path, body in [
        (f"{name}/data", None),
        (f"{name}/progress", None),
        ("static/app.js", None),
        (f"{name}/data/act", "{}"),
        (f"{name}/data/upload?name=a.csv", DATA),
    ]:
        assert ask(server, f"/{token}/{path}", body)[0] == 200
        for wrong in ("", f"/{token[:-1]}", f"/{token}x", "/%E6%9D%B1"):
            assert ask(server, f"{wrong}/{path}", body)[0] == 403
    assert ask(server, f"/{name}/export/download", '{"key": ["data"]}')[0] == 403
    assert ask(server, "/")[0] == 403


def test_a_foreign_host_or_origin_is_refused(server):
    path, port = f"{new_tab(server)}data/act", urlsplit(server.address).port
    own = f"localhost:{port}"
    assert ask(server, path, "{}", Host=own, Origin=f"http://{own}")[0] == 200
    for host in ("other.invalid", f"other.invalid:{port}", f"127.0.0.1.other.invalid:{port}"):
        assert ask(server, path, "{}", Host=host, Origin=f"http://{host}")[0] == 403
    for origin in ("http://other.invalid", "null", f"http://127.0.0.1:{port + 1}"):
        assert ask(server, path, "{}", Origin=origin)[0] == 403


def test_the_page_may_load_nothing_from_elsewhere(server):
    policy = ask(server, f"{new_tab(server)}data")[1]["Content-Security-Policy"]
    sources = {source for rule in policy.split(";") for source in rule.split()[1:]}
    assert "default-src 'none'" in policy
    assert sources == {"'none'", "'self'", "data:"}
    assert urlsplit(server.address).hostname == "127.0.0.1"


def test_a_browser_can_name_no_path(server, tmp_path):
    tab, outside = new_tab(server), tmp_path / "outside.csv"
    before = set(server.folder.rglob("*.csv"))
    for name in (str(outside), "../../up.csv", "..\\..\\back.csv", "*.csv"):
        assert ask(server, f"{tab}data/upload?name={quote(name)}", DATA)[0] == 200
    written = set(server.folder.rglob("*.csv")) - before
    assert [len(each.relative_to(server.folder).parts) for each in written] == [3] * 4
    assert not outside.exists()
    assert ask(server, f"{urlsplit(server.address).path}static/%2e%2e/guard.py")[0] == 404


def test_a_saved_analysis_can_name_no_path_nor_unpack_past_the_limit(tmp_path):
    saved, folder = tmp_path / "a.oddsmith", tmp_path / "private"
    folder.mkdir()
    with ZipFile(saved, "w", ZIP_DEFLATED) as archive:
        archive.writestr("analysis.json", json.dumps({"file": "../../a.csv", "choices": {}}))
        archive.writestr("data", DATA * 100)
    assert open_file(saved, folder).file.resolve().parent.parent == folder.resolve()
    with pytest.raises(om.OddsmithError, match="is over"):
        open_file(saved, folder, limit=1000)


def test_a_large_upload_is_refused_before_it_is_sent(server):
    length = {"Content-Length": str(MAX_UPLOAD + 1)}
    status, _, text = ask(server, f"{new_tab(server)}data/upload?name=a.csv", b"", **length)
    assert status == 413
    assert "200 MB" in text
    assert "oddsmith app FILE" in text


def test_a_fault_reaches_the_terminal_and_not_the_page(server):
    sent = json.dumps({"action": "move_threshold", "key": 7, "value": "1"})
    page = json.loads(ask(server, f"{new_tab(server)}data/act?place=open", sent)[2])["html"]
    assert "your work is kept" in page
    assert "IndexError" not in page
    assert "IndexError" in server.log()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals.")
@pytest.mark.parametrize("ending", ["SIGTERM", "SIGHUP"])
def test_uploads_are_private_and_go_when_the_app_ends(tmp_path, ending):
    (given := tmp_path / "given.csv").write_bytes(DATA)
    (uploads := tmp_path / "uploads").mkdir()
    with Server(uploads, given) as own:
        assert "4 rows, 2 columns" in ask(own, f"{new_tab(own)}data/act", "{}")[2]
        ask(own, f"{new_tab(own)}data/upload?name=a.csv", DATA)
        (folder,) = uploads.iterdir()
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        assert list(folder.rglob("a.csv"))
        own.process.send_signal(getattr(signal, ending))
        own.process.wait(30)
        assert "Traceback" not in own.log()
    assert not list(uploads.iterdir())
    assert given.read_bytes() == DATA


def test_a_busy_port_and_an_absent_file_get_one_message(capsys):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert main(["app", "--no-browser", "--port", str(busy.getsockname()[1])]) == 2
    assert "Leave out --port" in capsys.readouterr().err
    assert main(["app", "absent.csv", "--no-browser"]) == 2
    assert "There is no file 'absent.csv'" in capsys.readouterr().err


def test_other_commands_do_not_load_the_server():
    code = "import sys; from oddsmith.cli import main; main(['--help']); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"starlette", "uvicorn"} & set(run.stdout.split())
