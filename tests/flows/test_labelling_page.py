"""The page to label on, in a real browser, with cutouts from a server of the test's own."""

import io
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imsave
from selenium import webdriver
from selenium.webdriver.support.ui import Select, WebDriverWait

import lupi

pytestmark = pytest.mark.usefixtures("blank_figures")

HOSTILE = '</script><img src=x onerror="document.title=1">'
CLASSES = [HOSTILE, "=1+1 渦巻"]
FIT = {"label": "kind", "features": ["<b>x</b>"], "model": "knn", "tune": False}


@pytest.fixture
def cutouts():
    image, asked = io.BytesIO(), []
    imsave(image, np.random.default_rng(0).random((16, 16)), format="png")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(image.getvalue())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


@pytest.fixture
def browser(tmp_path):
    program, driver = map(shutil.which, ("chromium", "chromedriver"))
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in ("headless", "no-sandbox", "disable-dev-shm-usage", "no-proxy-server"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.add_experimental_option("prefs", {"download.default_directory": str(tmp_path)})
    options.set_capability("goog:loggingPrefs", {"performance": "ALL", "browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def requests_of(browser):
    events = (json.loads(each["message"])["message"] for each in browser.get_log("performance"))
    sent = (e["params"]["request"] for e in events if e["method"] == "Network.requestWillBeSent")
    return [request["url"] for request in sent if request["url"].startswith("http")]


def test_twenty_objects_are_labelled_by_keyboard_and_trained_on(browser, cutouts, tmp_path):
    x = np.random.default_rng(0).normal(size=300)
    truth = pd.Series(np.array(CLASSES)[(x > 0).astype(int)])
    table = pd.DataFrame({"objid": 587727178986356823 + np.arange(300), "<b>x</b>": x})
    table = table.assign(ra=np.arange(300.0), dec=-1.5, kind=truth[:30])
    (server, asked), page = cutouts, tmp_path / "next.html"
    pattern = server + "/{id}.png?ra={ra}"
    sheet = lupi.suggest(lupi.train(table, **FIT).model, table, 21, out=page, cutouts=pattern)
    keys = [str(1 + CLASSES.index(truth[row])) for row in sheet["row"]]

    def element(name):
        return browser.find_element("id", name)

    def press(*keys):
        webdriver.ActionChains(browser).send_keys(*keys).perform()

    browser.get(page.as_uri())
    assert all(name in element("classes").text for name in CLASSES)
    assert "<b>x</b>" in element("facts").text and "guess" not in element("facts").text
    press("g")
    assert f"guess {sheet['guess'].iloc[0]}" in element("facts").text.replace("'", "")
    press(*keys[:5], "12"[keys[5] == "1"], "u")
    assert "guess" not in element("facts").text
    assert requests_of(browser) == asked == [] and not browser.find_elements("tag name", "img")

    Select(element("source")).select_by_visible_text("My own images")
    loaded = "return document.querySelector('img')?.naturalWidth"
    WebDriverWait(browser, 60).until(lambda _: browser.execute_script(loaded))
    assert asked == [f"/{sheet['objid'].iloc[5]}.png?ra={sheet['row'].iloc[5]}"]
    press(*keys[5:12])
    browser.refresh()
    assert element("count").text == "12 of 21 answered"
    press("s", *keys[13:], "d")
    WebDriverWait(browser, 60).until(lambda _: (tmp_path / "next.csv").exists())
    assert browser.title == "Label next.csv" and browser.get_log("browser") == []

    held = lupi.train(table, answers=[tmp_path / "next.csv"], **FIT).heldout
    assert sorted(held["row"][30:]) == sorted(sheet["row"].drop(sheet.index[12]))
    assert (held["truth"] == truth[held["row"]]).all()
