"""The status page, in a real browser."""
import tempfile

import pytest

from support.browser import Browser
from support.script import ALWAYS
from support.wait import wait_until

LISTEN = "127.0.0.1:19200"
URL = f"http://{LISTEN}/"
NAMES = ".volumes td:first-child a"
TAB, ENTER = "\ue004", "\ue007"

pytestmark = pytest.mark.node("--web-listen", LISTEN)


@pytest.fixture(scope="module")
def chromium():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        browser = Browser(home)
        yield browser
        browser.driver.quit()


@pytest.fixture
def page(chromium, node):
    chromium.emulate()
    yield chromium
    chromium.driver.get("about:blank")


def test_an_empty_page_helps_then_follows_the_host_and_says_when_it_has_lost_it(page, node):
    page.open(URL)
    page.wait_for("h1", "Nothing is wrong")
    assert "berth volume create" in page.texts(".volumes")[0] and page.errors() == []

    node.cli("volume", "create", "notes")
    page.wait_for(NAMES, "notes")
    assert page.texts("#lost") == []
    node.stop()
    page.wait_for("#lost", "berthd does not answer")
    assert page.texts(NAMES) == ["notes"]
    node.start()
    wait_until(lambda: page.texts("#lost") == [])


def test_trouble_comes_first_with_advice_and_markup_stays_text(page, node, driver):
    markup = "<img src=x onerror=alert(1)><b>bold</b>"
    node.create("a-fine", size="8Mi", labels={"note": markup})
    node.create("full", size="1Mi")
    stuck = node.create("stuck")["handle"]
    node.acquire("w", "a-fine", "full")
    (node.path("w", 1) / "file").write_bytes(bytes(1 << 20))
    driver.fail("NodeStageVolume", message=markup, times=ALWAYS, volume_id=stuck)
    node.acquire("waits", "stuck", wait=False)
    node.wait_unsettled("onerror")

    page.emulate(375, 667, dark=True)
    page.open(URL)
    page.wait_for(".problems", "Volume full is full")
    page.wait_for(".problems", markup)
    assert "berth volume expand full" in page.texts(".problems")[0]
    assert page.texts(NAMES) == ["stuck", "full", "a-fine"]
    assert page.texts(".tag") == [f"note={markup}"] and page.texts("main img, main b") == []
    assert page.evaluate("[...document.querySelectorAll('meter')].map(m => m.value)") == [100, 0]
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 21, 26)"
    assert page.errors() == []


def test_the_first_screen_has_the_worst_problem_with_advice_and_any_width_fits(page, node, driver):
    node.create("a-mail", size="1Gi")
    node.acquire("w", "a-mail", holder=node.holder())
    driver.lie("NodeGetVolumeStats", {"usage": [
        {"unit": 1, "total": 1 << 30, "used": 1 << 20, "available": 1 << 29},
        {"unit": 2, "total": 100, "used": 100, "available": 0}]}, times=ALWAYS)
    name = "z" * 63
    stuck = node.create(name, protected=True)["handle"]
    error = "mount failed\nMounting arguments: " + "-o option " * 80 + "\nOutput: Permission denied"
    driver.fail("NodeStageVolume", message=error, times=ALWAYS, volume_id=stuck)
    node.acquire("waits", name, wait=False)
    node.wait_unsettled("denied")

    page.emulate(375, 667)
    page.open(URL)
    page.wait_for(".usage", "100% of inodes")
    page.wait_for(".problems li:first-child", "\nOutput: Permission denied")
    first = "document.querySelector('.problems li')"
    assert page.evaluate(f"{first}.getBoundingClientRect().bottom") < 667
    for width in (320, 820, 1000, 1280):
        page.emulate(width)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        heights = page.evaluate("[...document.querySelectorAll('[data-title=\"Used by\"] div div')]"
                                ".map(each => each.offsetHeight)")
        assert max(heights) < 30, f"a holder's name is broken at {width}"
    page.press("/")
    page.press("in use protected")
    wait_until(lambda: page.texts(NAMES) == [name])


def test_the_keyboard_finds_a_volume_and_opens_its_claims_snapshots_and_history(page, node, driver):
    node.create("blog")
    node.create("db", labels={"app": "shop"})
    node.acquire("postgres", "db")
    node.cli("snapshot", "create", "db", "monday")
    node.cli("schedule", "create", "nightly", "--volume", "blog", "--every", "24h", "--keep", "2")
    page.open(URL)
    page.wait_for(".backups", "nightly")

    page.press("/")
    page.press("App=shop")
    wait_until(lambda: page.texts(NAMES) == ["db"])
    for _ in range(10):
        if page.texts("a:focus") != ["db"]:
            page.press(TAB)
    # An update must leave the focus where it is.
    node.cli("volume", "modify", "db", "--protect")
    page.wait_for(".tag", "protected")
    page.press(ENTER)

    page.wait_for(".claims", "postgres")
    assert page.texts("h1") == ["db"] and "monday" in page.texts(".snapshots")[0]
    assert "created" in page.texts(".history")[0] and "blog" not in page.texts(".history")[0]
    page.driver.back()
    wait_until(lambda: page.texts(NAMES) == ["db"])
    assert page.errors() == []


def test_the_page_works_behind_a_token(page, node, tmp_path):
    (tmp_path / "token").write_text("0123456789abcdef\n")
    node.stop()
    node.start("--web-token-file", tmp_path / "token")
    page.open(f"http://me:0123456789abcdef@{LISTEN}/")
    page.wait_for("h1", "Nothing is wrong")
