import shutil

import pytest

from leadtime.report.charts import Series, draw_xy_chart

pytestmark = pytest.mark.slow

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FIND_CLIPPED_TEXTS = """() => [...document.querySelectorAll('svg text')].filter(text => {
    const box = text.getBoundingClientRect(), frame = text.ownerSVGElement.getBoundingClientRect();
    return box.left < frame.left - 1 || box.right > frame.right + 1 || box.bottom > frame.bottom + 1;
}).map(text => text.textContent)"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if CHROMIUM is None:
        pytest.skip("there is no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize("fixture_name", ["run_directory", "sweep_directory"])
def test_page_fits_viewport_without_requests_or_scripts(browser, request, fixture_name, width):
    url = (request.getfixturevalue(fixture_name) / "report.html").as_uri()
    # The Content Security Policy is disabled, so that the test covers the escaping itself.
    page, requested_urls = browser.new_page(viewport={"width": width, "height": 800}, bypass_csp=True), []
    page.on("request", lambda page_request: requested_urls.append(page_request.url))
    page.goto(url)
    page.evaluate("document.querySelectorAll('details').forEach(table => table.open = true)")

    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert requested_urls == [url]
    assert page.title() != "ran" and page.locator("script, img").count() == 0
    assert "<script>document.title='ran'</script>" in page.inner_text("body")
    assert page.locator("svg").count() >= 8
    assert [text for text in page.evaluate(FIND_CLIPPED_TEXTS) if "www" not in text] == []


def test_legend_of_all_optimizers_is_not_clipped(browser):
    names = ["nhpso-jtvac", "pso", "bat", "ga", "goa", "random", "grid", "cmaes", "tpe"]
    series = [Series(name, [0, 1], [0.000123, 0.000124]) for name in names]
    page = browser.new_page()
    page.set_content(draw_xy_chart("", "", series, "x", "y").to_svg())
    assert page.evaluate(FIND_CLIPPED_TEXTS) == []
