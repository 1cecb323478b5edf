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
    figures = {
        tile.text.split("\n")[0]: tile.text.split("\n")[1] for tile in find(".headline dl div")
    }
    assert [figures[name] for name in ("AP50", "Matched", "Missed", "False positives")] == [
        "0.752",
        "2",
        "1",
        "1",
    ]
    assert find("#fix-first td")[0].text == "class"
    assert [name.text for name in find(".whole figcaption b")] == ["a.jpg", "b.jpg"]
    assert [name.text for name in find(".close-ups .frame span")] == ["dog", "cat 0.80"]
    assert "dog 0.60" not in [
        name.text for name in find(".whole .frame span")
    ]  # under the threshold
    assert "max_detections\n100" in find("#settings")[0].text
    [picture], [missed] = find(".whole img"), find(".whole rect.orange")
    assert picture.get_property("naturalWidth") == SIZE[0]
    frame, box = picture.rect, missed.rect
    assert (box["x"] - frame["x"]) / frame["width"] == pytest.approx(100.5 / 200, abs=0.02)
    assert box["height"] / frame["height"] == pytest.approx(0.7, abs=0.03)


@pytest.mark.parametrize("analysis", ["score", "compare", "audit", "duplicates"])
def test_names_stay_text(show, browser, tmp_path, analysis):
    path = samples.parquet(
        tmp_path, [(MARKUP, MARKUP, 0, 0, 9, 9, 0.9)] * 2 + [("b", "b", 0, 0, 9, 9, 0.9)]
    )
    find = show(getattr(boxloss, analysis)(*[path] * (1 if analysis == "duplicates" else 2)))
    assert browser.title == f"boxloss {analysis}"
    assert find("script, img, a, link") == []
    assert MARKUP in [cell.text for cell in find(".rows td")]
    assert find(".whole figcaption b")[0].text in (MARKUP, "b")


def test_the_first_screen_says_what_to_fix(show, browser):
    browser.set_window_size(1440, 900)
    find = show(boxloss.score(*boxloss.demo_tables(5000)))
    for selector in (".headline", "#fix-first", ".plot", ".matrix"):
        assert all(part.rect["y"] + part.rect["height"] < 760 for part in find(selector)), selector
    assert (len(find(".plot")), len(find(".matrix tr"))) == (2, 22)
