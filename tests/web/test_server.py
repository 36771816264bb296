"""The server accepts only same-origin requests on the loopback interface."""

import http.client
import json
import socket

import pytest


def get_response_status(server, method, path, body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", server.server_port, timeout=10)
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request(method, path, body, {"Content-Type": "application/json"} | headers)
    response = connection.getresponse()
    if response.status == 200 and method == "POST":
        assert json.load(response)["screen"] == "learn"
    connection.close()
    return response.status


def test_server_binds_loopback_and_accepts_same_origin(server):
    host = f"localhost:{server.server_port}"
    assert server.server_address[0] == "127.0.0.1"
    assert get_response_status(server, "GET", "/?from=moodle") == 200
    assert (
        get_response_status(server, "POST", "/api", "{}", Host=host, Origin=f"http://{host}") == 200
    )


@pytest.mark.parametrize(
    "headers", [{"Host": "example.org"}, {"Origin": "http://example.org"}, {"Origin": "null"}]
)
def test_server_rejects_foreign_host_and_origin(server, headers):
    assert (
        get_response_status(server, "GET", "/", **headers)
        == get_response_status(server, "POST", "/api", "", **headers)
        == 403
    )


@pytest.mark.parametrize(
    "path", ["/nn/course/web/api.py", "/nn/course/web/static/../api.py", "/../pyproject.toml"]
)
def test_server_does_not_serve_source_files(server, path):
    assert get_response_status(server, "GET", path) == 404


def test_server_rejects_invalid_content_type_and_length(server):
    assert get_response_status(server, "POST", "/api", "", Content_Type="text/plain") == 415
    assert get_response_status(server, "POST", "/api", "", Content_Length="999999999") == 413
    assert get_response_status(server, "POST", "/api", "", Content_Length="-1") == 411


def test_web_command_reports_port_in_use(cli):
    with socket.create_server(("127.0.0.1", 0)) as bound_socket:
        exit_code, _, stderr = cli("web", "--no-open", "--port", bound_socket.getsockname()[1])
    assert exit_code == 2 and "--port 0" in stderr
