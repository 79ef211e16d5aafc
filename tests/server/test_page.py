import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.slow

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
COUNT_UNLABELED_CONTROLS = "[...document.querySelectorAll('input, select')].filter(item => !item.labels.length).length"


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("there is no chromium on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser, token):
    """A page of a phone's width. Script errors, policy violations and requests to other hosts fail the test."""
    page, problems, urls = browser.new_page(viewport={"width": 360, "height": 740}), [], []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
    page.on("request", lambda request: urls.append(request.url))
    yield page
    page.close()
    assert problems == []
    assert [url for url in urls if not url.startswith("http://127.0.0.1:") or token in url] == []


def check_layout(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert page.evaluate(COUNT_UNLABELED_CONTROLS) == 0
    assert page.locator("img, b, i").count() == 0


def test_form_predicts_by_keyboard(page, url, shop_run, markup):
    page.goto(url)
    page.get_by_label("ordered").fill("2024-11-04")
    page.get_by_label("promised").fill("2024-12-02")
    page.get_by_label("material").select_option(markup)
    page.get_by_label("<i>quantity").fill("150")
    page.keyboard.press("Enter")
    order = {"ordered": "2024-11-04", "material": markup, "<i>quantity": 150, "promised": "2024-12-02"}
    expected = shop_run.predict(pd.DataFrame([order])).iloc[0]
    result = page.get_by_role("region", name="Prediction")
    expect(result).to_be_focused()
    expect(result.locator("dd").first).to_contain_text(f"{expected['finish'].day} {expected['finish']:%b %Y}")
    expect(result.locator(".risk")).to_have_text(f"{100 * expected['late_probability']:.0f} %")
    expect(result.locator(".effects")).to_contain_text("<i>quantity")
    expect(result.locator(".similar")).to_contain_text("<b>PO-")
    expect(result.get_by_role("img").locator("circle")).to_have_count(3)
    check_layout(page)


def test_open_orders_are_filtered_and_explained(page, url, shop_orders, markup):
    open_orders = shop_orders[shop_orders["done"].isna()]
    page.goto(f"{url}/#open-orders")
    rows = page.locator(".orders tbody tr")
    expect(rows).to_have_count(len(open_orders))
    page.get_by_label("Filter by").select_option("material")
    page.get_by_label("Value", exact=True).select_option(markup)
    matches = open_orders[open_orders["material"] == markup]
    expect(rows).to_have_count(len(matches))
    page.get_by_label("Search").fill(matches["order no"].iloc[0])
    expect(rows).to_have_count(1)
    rows.get_by_role("button").press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("time elapsed")
    check_layout(page)
    page.keyboard.press("Escape")
    expect(rows.get_by_role("button")).to_be_focused()


def test_workbook_is_downloaded_with_predictions_and_listed(page, url, shop_run, shop_orders, tmp_path):
    orders, path = shop_orders.tail(5), tmp_path / "<b>neue Aufträge.xlsx"
    orders.to_excel(path, index=False)
    page.goto(f"{url}/#upload")
    page.get_by_label("Workbook or CSV file").set_input_files(path)
    with page.expect_download() as event:
        page.get_by_role("button", name="Download with predictions").click()
    assert event.value.suggested_filename == "_b_neue Aufträge-predictions.xlsx"
    assert (
        pd.read_excel(event.value.path(), engine="openpyxl")["p90"].tolist() == shop_run.predict(orders)["p90"].tolist()
    )
    check_layout(page)
    page.get_by_role("button", name="Show its open orders").click()
    expect(page.locator(".orders tbody tr")).to_have_count(5)


def test_token_signs_in_to_page_and_report(page, protected_url, token):
    page.goto(protected_url)
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("The token is wrong.")).to_be_visible()
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Report").click()
    expect(page.locator("svg").first).to_be_visible()
    assert page.request.get(page.get_by_role("link", name="CSV").first.evaluate("link => link.href")).ok
    assert token not in str(page.context.storage_state())


def test_format_1_model_shows_its_three_quantiles(page, format_1_url):
    page.goto(format_1_url)
    page.get_by_role("button", name="Predict", exact=True).click()
    expect(page.locator(".chart circle")).to_have_count(3)
    expect(page.get_by_text("leadtime update")).to_be_visible()
    check_layout(page)
