"""The HTML report, in a real browser."""

import shutil

import pytest

import boxloss

from . import sample_files as samples
from .sample_files import PRED, SIZE, TRUTH

MARKUP = '"><img src=x onerror=alert(1)><script>document.title=1</script>'


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    for flag in (
        "headless=new",
        "no-sandbox",
        "disable-background-networking",
        "disable-dev-shm-usage",
    ):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.fixture
def show(browser, tmp_path):
    def page(findings, images=None):
        findings.report(tmp_path / "report.html", images)
        browser.get((tmp_path / "report.html").as_uri())
        assert browser.get_log("browser") == []
        return lambda selector: browser.find_elements("css selector", selector)

    return page


def test_boxes_are_drawn_over_their_picture(show, tmp_path):
    (tmp_path / "pictures").mkdir()
    pytest.importorskip("PIL.Image").new("RGB", SIZE, "navy").save(tmp_path / "pictures/a.png")
    truth, pred = samples.csv(tmp_path, TRUTH), samples.parquet(tmp_path, PRED)
    find = show(boxloss.score(truth, pred), tmp_path / "pictures")
    assert [value.text for value in find("dd")[:4]] == ["2", "1", "2", "0"]
    assert [name.text for name in find("figcaption b")] == ["a.jpg", "b.jpg"]
    assert [len(bars.find_elements("css selector", "div")) for bars in find(".bars")] == [25, 25]
    [picture], [missed] = find("img"), find("rect.orange")
    assert picture.get_property("naturalWidth") == SIZE[0]
    frame, box = picture.rect, missed.rect
    assert (box["x"] - frame["x"]) / frame["width"] == pytest.approx(100.5 / 200, abs=0.02)
    assert box["height"] / frame["height"] == pytest.approx(0.7, abs=0.03)


@pytest.mark.parametrize("analysis", ["score", "compare", "duplicates"])
def test_names_stay_text(show, browser, tmp_path, analysis):
    path = samples.parquet(tmp_path, [(MARKUP, MARKUP, 0, 0, 9, 9)] * 2)
    find = show(getattr(boxloss, analysis)(*[path] * (1 if analysis == "duplicates" else 2)))
    assert browser.title == f"boxloss {analysis}"
    assert find("script, img, a, link") == []
    assert find("td")[0].text == find("figcaption b")[0].text == MARKUP
