"""The server's chat page, in Chromium."""

import shutil

import pytest
from serving import wait_until

DROP = """
const data = new DataTransfer();
data.items.add(new File(["alpha"], "<b>notes</b>.txt"));
data.items.add(new File([new Uint8Array([255, 0])], "photo.png"));
document.dispatchEvent(new DragEvent("drop", {dataTransfer: data}));
"""
LEAVES_UNASKED = 'return dispatchEvent(new Event("beforeunload", {cancelable: true}));'


@pytest.fixture
def browser():
    webdriver = pytest.importorskip("selenium.webdriver", reason="`make browser` installs it")
    options = webdriver.ChromeOptions()
    for flag in ("--headless", "--no-sandbox", "--window-size=900,700"):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.mark.slow
def test_a_chat_with_a_dropped_file_shows_markup_as_text(browser, scripted):
    server = scripted("kimi-k3.1-pro", "kimi-k3")
    markup = "<img src=x onerror=alert(1)>\n<b>bold</b>"
    server.say_turn("Let me <i>think</i>.", markup)

    def shown(selector):
        return [element.text for element in browser.find_elements("css selector", selector)]

    def ask(question, replies):
        browser.find_element("id", "text").send_keys(question + "\n")
        wait_until(lambda: len(shown("article small")) == replies and shown("#send") == ["Send"])

    browser.get(server.url)
    wait_until(lambda: shown("#model") == ["scripted"])
    browser.execute_script(DROP)
    wait_until(lambda: "photo.png was left out" in shown("#files")[0])
    assert browser.execute_script(LEAVES_UNASKED)
    ask("What is in it?", 1)
    assert not browser.execute_script(LEAVES_UNASKED)
    ask("And then?", 2)
    browser.find_element("css selector", "summary").click()
    assert shown(".answer") == [markup] * 2
    assert shown(".thinking") == ["Let me <i>think</i>.", ""]
    assert shown("main img, main b, main i") == []
    assert [", 0 cached" in line for line in shown("article small")] == [True, False]

    browser.find_element("id", "picker").send_keys(__file__)
    wait_until(lambda: shown("#files") == ["test_serve_page.py"])
    browser.find_element("id", "detach").click()
    assert shown("#files") == [""]
