"""What a web page can make its visitor's browser do to the server."""

import contextlib
import functools
import json

import pytest

from tests.e2e.access import INFER, INFER_BODY, Keys
from tests.e2e.browser import chromium
from tests.e2e.certificates import Authority, replace
from tests.e2e.repositories import EXPLICIT
from tests.e2e.server_process import ServerProcess, run_server

APP, FOREIGN = "https://app.example", "https://foreign.example"
TOKEN = "token-8f3Kq"
PREFLIGHT = {
    "method": "OPTIONS",
    "Access_Control_Request_Method": "POST",
    "Access_Control_Request_Headers": "authorization, content-type",
}


def ask(server, path=INFER, method="POST", address=None, keys=None, **headers):
    """The response, with its `text`. Only the headers name other hosts."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    body = json.dumps(INFER_BODY) if (method, path) == ("POST", INFER) else None
    with contextlib.closing((keys or Keys()).http(server)) as connection:
        if address:
            connection.port = int(address.split(":")[1])
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


def cors_headers(response):
    return [name for name in response.headers if name.startswith("Access-Control-")]


@pytest.fixture(scope="module")
def listing(repository):
    flags = ["--allow-origin", "HTTPS://App.Example:443/,http://localhost:3000"]
    with ServerProcess(repository / "affine", *flags, "--allow-host=Models.Example") as process:
        yield process


@pytest.fixture(scope="module")
def guarded(repository, tmp_path_factory):
    tokens = replace(tmp_path_factory.mktemp("tokens") / "tokens", TOKEN.encode())
    flags = ["--token-file", tokens, "--allow-origin", APP]
    with ServerProcess(repository / "affine", *flags) as process:
        yield process


def test_a_foreign_page_cannot_unload_a_model(start_server, repository):
    server = start_server(repository / "affine", *EXPLICIT)
    unload = "/v2/repository/models/affine/unload"
    refused = ask(server, unload, Origin=FOREIGN, Content_Type="text/plain")
    assert (refused.status, cors_headers(refused)) == (403, [])
    assert FOREIGN in refused.text
    assert "--allow-origin" in refused.text
    assert ask(server).status == 200
    assert ask(server, unload, Origin=f"http://{server.http_address}").status == 200


def test_in_a_real_browser_only_a_listed_page_can(server, start_server, repository):
    # Any other port is another origin, and the metrics port's pages have no policy of their own.
    listed = f"http://{server.metrics_address}"
    ours = start_server(repository / "affine", *EXPLICIT, "--allow-origin", listed)
    unload = f"http://{ours.http_address}/v2/repository/models/affine/unload"
    post = (
        "const [url, options, done] = arguments;"
        "fetch(url, {method: 'POST', ...options})"
        ".then((reply) => done(reply.status), () => done('blocked'))"
    )
    preflighted = {"headers": {"Authorization": "Bearer any", "Content-Type": "application/json"}}
    with chromium() as page:
        page.driver.get(f"http://{ours.metrics_address}/metrics")
        assert page.driver.execute_async_script(post, unload, {"mode": "no-cors"}) == 0
        assert page.driver.execute_async_script(post, unload, preflighted) == "blocked"
        assert "unloading" not in ours.log()
        page.driver.get(f"{listed}/metrics")
        assert page.driver.execute_async_script(post, unload, preflighted) == 200
        assert "unloading 'affine'" in ours.log()


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "null"},
        {"Origin": ""},
        {"Origin": "http://localhost:3000"},
        {"Origin": "http://127.0.0.1"},
        {"Origin": "http://localhost:8000.foreign.example", "Host": "localhost:8000"},
        {"Origin": "https://localhost", "Host": "localhost", "Sec_Fetch_Site": "cross-site"},
        {"Origin": FOREIGN, "Sec_Fetch_Site": "same-site"},
        {"Origin": FOREIGN, "Authorization": "Bearer made-up"},
        {"Origin": FOREIGN, "method": "GET", "path": "/v2/models/affine"},
        {"Origin": FOREIGN, **PREFLIGHT},
        {"Sec_Fetch_Site": "cross-site"},
    ],
)
def test_foreign_origins_are_refused(server, headers):
    response = ask(server, **headers)
    assert (response.status, cors_headers(response)) == (403, [])


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://localhost:9", "Host": "LocalHost:9"},
        {"Origin": "https://[::1]", "Host": "[::1]:443"},
        {"Origin": "https://proxy.example", "Sec_Fetch_Site": "same-origin"},
        {"Sec_Fetch_Site": "cross-site", "method": "GET", "path": "/"},
        *({"Host": host} for host in ("localhost.", "a.localhost:1", "10.1.2.3:80", "[::1]")),
    ],
)
def test_our_own_origin_and_names_pass(server, headers):
    assert ask(server, **headers).status == 200


@pytest.mark.parametrize(
    "host", ["foreign.example:8000", "localhost.foreign.example", "127.0.0.1.foreign.example"]
)
def test_a_name_that_was_pointed_at_loopback_is_refused(server, host):
    # To the browser, such a page is the server's own.
    rebound = {"Host": host, "Origin": f"http://{host}", "Sec_Fetch_Site": "same-origin"}
    for response in (ask(server, **rebound), ask(server, "/", "GET", Host=host)):
        assert (response.status, "--allow-host" in response.text) == (403, True)


def test_probes_metrics_and_grpc_take_any_name(server):
    foreign = {"method": "GET", "Host": "foreign.example", "Origin": FOREIGN}
    for path in ("/v2/health/live", "/v2/health/ready"):
        assert ask(server, path, **foreign).status == 200
    response = ask(server, "/metrics", address=server.metrics_address, **foreign)
    assert (response.status, cors_headers(response)) == (200, [])
    call = server.channel.unary_unary("/inferry.v1.Models/List")
    assert call(b"", metadata=[("origin", FOREIGN)])


@pytest.mark.parametrize(("flags", "status"), [([], 200), (["--allow-host=models.example"], 403)])
def test_beyond_loopback_names_are_checked_on_request(
    start_server, repository, tmp_path, flags, status
):
    admin = replace(tmp_path / "admin", TOKEN.encode())
    # Mutual TLS keeps all but this test out.
    ours = Authority(tmp_path, "ours")
    tls = [*ours.server.flags(), "--tls-client-ca", ours.cert]
    everywhere = ["--http-address=0.0.0.0", "--metrics-address=127.0.0.1", *tls]
    server = start_server(repository / "affine", *everywhere, "--admin-token-file", admin, *flags)
    server.http_address = server.http_address.replace("0.0.0.0", "127.0.0.1")
    call = functools.partial(ask, server, keys=Keys(ours.cert, ours.client))
    assert call(Host="inferry:8000").status == status
    assert call(Host="inferry:8000", Authorization=f"Bearer {TOKEN}").status == 200
    assert call(Host="models.example:8000").status == 200
    assert call(Origin=FOREIGN).status == 403


def test_a_listed_origin_gets_cors(listing):
    preflight = ask(listing, Origin=APP, **PREFLIGHT)
    assert (preflight.status, preflight.headers["Content-Length"]) == (204, None)
    assert preflight.headers["Access-Control-Allow-Origin"] == APP
    assert "POST" in preflight.headers["Access-Control-Allow-Methods"]
    assert preflight.headers["Access-Control-Allow-Headers"] == "authorization, content-type"
    for status, request in [
        (200, {}),
        (404, {"path": "/v2/models/absent", "method": "GET"}),
        (413, {"path": "/v2/repository/index", "Content_Length": str(1 << 40)}),
        (200, {"path": "/v2/health/ready", "method": "GET"}),
    ]:
        response = ask(listing, Origin=APP, Sec_Fetch_Site="cross-site", **request)
        assert (response.status, response.headers["Vary"]) == (status, "Origin")
        assert response.headers["Access-Control-Allow-Origin"] == APP
        assert "Inference-Header" in response.headers["Access-Control-Expose-Headers"]


def test_the_lists_let_in_nothing_else(listing):
    assert ask(listing, Origin="http://localhost:3000", Host="models.example:80").status == 200
    for origin in ("http://app.example", f"{APP}:8443", f"{APP}.foreign.example", "null"):
        response = ask(listing, Origin=origin)
        assert (response.status, cors_headers(response)) == (403, [])
    assert ask(listing, Host="more.models.example").status == 403


def test_a_star_lists_all(start_server, repository):
    server = start_server(repository / "affine", "--allow-origin=*", "--allow-host=*")
    response = ask(server, Origin=FOREIGN, Host="foreign.example")
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (200, "*")


def test_a_valid_token_vouches_for_its_call(guarded):
    foreign = {"Origin": FOREIGN, "Host": "proxy.example"}
    response = ask(guarded, Authorization=f"Bearer {TOKEN}", **foreign)
    assert (response.status, cors_headers(response)) == (200, [])
    assert ask(guarded, Authorization="Bearer made-up", **foreign).status == 403


def test_a_page_can_learn_that_it_needs_a_token(guarded):
    assert ask(guarded, Origin=APP, **PREFLIGHT).status == 204
    response = ask(guarded, Origin=APP)
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (401, APP)
    assert ask(guarded, "/", "GET", Host="proxy.example").status == 200
    assert ask(guarded, "/v2", "GET", Host="proxy.example").status == 401


@pytest.mark.parametrize(
    "flag",
    [
        "--allow-origin=app.example",
        "--allow-origin=https://app.example/page",
        "--allow-origin=https://*.example",
        "--allow-origin=null",
        "--allow-host=https://models.example",
        "--allow-host=*.example",
    ],
)
def test_an_entry_that_could_never_match_is_a_usage_error(repository, flag):
    result = run_server(repository / "affine", flag)
    assert result.returncode == 2
    assert result.stderr.startswith(f"{flag.split('=')[0]}: expected")
