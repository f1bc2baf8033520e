"""History over HTTP: for programs, and as pages in a real browser."""

import re
import struct
import subprocess
from html import unescape
from urllib.parse import quote

import pytest
from support import PATIENCE, require_tool
from terraform_fixtures import lock_info, state_of

STATE = "/default/prod/app"
FILE = "prod/app"
FIRST, SECOND = state_of(1, {"a": {"size": "small"}}), state_of(2, {"a": {"size": "large"}, "b": {}})


@pytest.fixture
def server(eb, serve):
    eb.put(FILE, FIRST)
    eb.put(FILE, SECOND)
    return serve(eb)


def test_the_json_is_the_command_lines(eb, server):
    eb("tag", "add", FILE, "first", "--generation", 1)
    assert server("GET", STATE + "?history").json() == eb.json("history", FILE)
    assert server("GET", STATE + "?diff").json() == eb.json("diff", FILE)
    assert server("GET", STATE + "?diff&from=2&to=first&values").json() == eb.json("diff", FILE, 2, 1, "--values")
    assert server("GET", "/default/prod/").json() == eb.json("ls", "prod")
    for generation in ("1", "first"):
        assert server("GET", f"{STATE}?generation={generation}").body == FIRST
    assert server("GET", STATE + "?generation=9").status == 404


@pytest.mark.parametrize(
    ("method", "query"),
    [("GET", "generaton=1"), ("GET", "generation="), ("GET", "history&diff"), ("GET", "undo"), ("GET", "from=1"),
     ("POST", "rolback=1"), ("POST", "generation=1"), ("POST", "rollback=1&rollback=2"), ("DELETE", "generation=1")],
)
def test_a_parameter_that_does_not_fit_is_refused(eb, server, method, query):
    assert server(method, f"{STATE}?{query}", FIRST if method == "POST" else None).status == 400
    assert eb.get(FILE) == SECOND


def test_rollback_and_undo(eb, server):
    undone = server("POST", STATE + "?undo").json()
    assert (undone["restored"], undone["serial"]) == (1, 3)
    assert eb.json("history", FILE)[0]["author"] == "alice@127.0.0.1"
    assert server("POST", STATE + "?rollback=2&exact").status == 200
    assert eb.get(FILE) == SECOND
    server("LOCK", STATE, lock_info("run"))
    assert server("POST", STATE + "?undo").status == 423


def test_each_lock_is_a_run_even_if_they_share_an_id(eb, server):
    for serials in ((3, 4), (5,)):
        server("LOCK", STATE, lock_info("script"))
        for serial in serials:
            server("POST", STATE + "?ID=script", state_of(serial, {}))
        server("UNLOCK", STATE, lock_info("script"))
    assert [each["run"] for each in eb.json("history", FILE)] == [5, 3, 3, 2, 1]


def test_etags_make_a_save_safe(eb, server):
    def save(body, **headers):
        return server("POST", "/default/f", body, headers={k.replace("_", "-"): v for k, v in headers.items()})

    first = save(b"1", If_None_Match="*").headers["ETag"]
    assert save(b"x", If_None_Match="*").status == 412
    assert server("GET", "/default/f").headers["ETag"] == first
    assert server("GET", "/default/f", headers={"If-None-Match": first}).status == 304
    second = save(b"2", If_Match=first).headers["ETag"]
    assert save(b"x", If_Match=first).status == 412
    for method, query in (("DELETE", ""), ("POST", "?undo")):
        assert server(method, "/default/f" + query, headers={"If-Match": first}).status == 412
    assert eb.get("f") == b"2"
    eb("rm", "--purge", "f")
    eb.put("f", b"2")
    assert save(b"x", If_Match=second).status == 412


@pytest.mark.parametrize("headers", [{"Origin": "https://other.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}])
def test_another_site_changes_nothing(eb, server, headers):
    for query in ("", "?undo", ".lock"):
        assert server("POST", STATE + query, state_of(3, {}), headers=headers).status == 403
    assert eb.generations(FILE) == [2, 1]


def test_a_stored_page_is_downloaded_and_not_shown(eb, server):
    eb.put("x.html", b"<script>alert(1)</script>")
    for query in ("", "?generation=1"):
        headers = server("GET", "/default/x.html" + query).headers
        assert "html" not in headers["Content-Type"] and headers["X-Content-Type-Options"] == "nosniff"


def chromium(eb, server, path, *words):
    url = server.url.replace("//", "//alice:wonderland@") + path
    line = [require_tool("chromium"), "--headless", "--no-sandbox", "--disable-gpu", "--no-proxy-server"]
    line += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    line += [f"--user-data-dir={eb.cwd}/chromium", *words, url]
    return subprocess.run(line, env=eb.env, cwd=eb.cwd, capture_output=True, check=True, timeout=PATIENCE, text=True).stdout


def link(page, text):
    links = re.findall(r'<a href="([^"]*)"[^>]*>(.*?)</a>', page)
    return next(unescape(url) for url, label in links if text in unescape(label))


def test_a_browser_goes_from_the_front_page_to_a_diff_and_names_stay_text(eb, server):
    odd = '<img src=x onerror="a">&amp;?#%'
    path = "/default/prod/" + quote(odd, safe="")
    server("POST", path, FIRST)
    server("LOCK", path, {**lock_info("run"), "Who": odd, "Operation": "OperationTypeApply"})
    server("POST", f"{path}?ID=run&message={quote(odd, safe='')}", state_of(2, {odd: {odd: odd}}))

    pages = [chromium(eb, server, "/", "--dump-dom")]
    for text in (odd, "apply"):
        pages.append(chromium(eb, server, link(pages[-1], text), "--dump-dom"))
    front, runs, diff = pages
    assert "locked" in front.lower()
    assert "<svg" in runs and "running" in runs
    assert "- thing.a" in diff and odd in unescape(diff)
    for page in pages:
        assert not re.search(r"<(img|script|iframe)\b|https?://", page)
    assert server("GET", link(diff, "Download")).body == eb.get(f"prod/{odd}")
    assert "default-src 'none'" in server("GET", "/").headers["Content-Security-Policy"]
    assert server("GET", "/", user=None).status == 401


def test_a_phone_in_dark_mode_gets_a_page_of_its_own(eb, server):
    shots = []
    for scheme in (0, 1):
        words = ["--screenshot=shot.png", "--window-size=390,700", f"--blink-settings=preferredColorScheme={scheme}"]
        chromium(eb, server, "/_" + STATE, *words)
        shots.append((eb.cwd / "shot.png").read_bytes())
    assert struct.unpack_from(">I", shots[0], 16) == (390,)
    assert shots[0] != shots[1]
