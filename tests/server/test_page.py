"""The chat page, in Chromium. If QUERN_SCREENSHOTS names a folder, pictures of it are left there."""

import json
import os
import shutil
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver import Keys

from scripted import write_scripted
from serving import PATIENCE, RUNNING, wait_until

GUIDE = """## Sorting a list

Use `sorted()` for a **new list**, or see the [guide](https://example.com/sorting).

```python
people = [("Ada", 36), ("Alan", 41)]
oldest_first = sorted(people, key=lambda person: person[1], reverse=True)
```

1. Choose a key
   - a function, such as `len`
2. Choose a *direction*

| way | returns |
|---|--:|
| `sorted(x)` | a new list |
| `x.sort()` | `None` |

> Equal items keep their order."""
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script>'
SCRIPTS = {
    "": ["Hi", " all"],
    "?": ["<think>", "Compare the two ways.", "</think>", *(GUIDE[at : at + 24] for at in range(0, len(GUIDE), 24))],
    ">": ["<think>", f"Hm {MARKUP}", "</think>", MARKUP],
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_scripted(tmp_path_factory.mktemp("models") / "tiny-chat", SCRIPTS, context=1024)


@pytest.fixture(scope="module")
def site(serve, model):
    with serve(model) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    """It can reach nothing but this machine."""
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not program or not driver:
        pytest.skip("Chromium or its driver is not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = "headless no-sandbox disable-gpu disable-dev-shm-usage disable-background-networking"
    flags += " disable-component-update disable-sync no-first-run no-proxy-server force-prefers-reduced-motion"
    for flag in [*flags.split(), "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        started.set_page_load_timeout(PATIENCE)
        yield started


class Page:
    def __init__(self, browser):
        self.browser = browser
        self.run = browser.execute_script

    def open(self, server):
        self.browser.get(server.url)
        return self

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map(n => n.textContent)", selector)

    def press(self, *keys):
        self.browser.switch_to.active_element.send_keys(*keys)

    def paste(self, text):
        self.browser.execute_cdp_cmd("Input.insertText", {"text": text})

    def wait_for_reply(self):
        wait_until(lambda: self.texts("#send") == ["Send"])

    def say(self, text):
        self.run("document.getElementById('input').select(); document.getElementById('input').focus()")
        self.paste(text)
        self.press(Keys.ENTER)
        self.wait_for_reply()

    def set(self, **values):
        self.find("#open-settings").click()
        for name, value in values.items():
            self.find(f"[name={name}]").send_keys(value)
        self.find("dialog button").click()

    def watch_requests(self):
        self.run("""window.sent = []; const real = fetch;
                    window.fetch = (path, options) => (options.body && sent.push(options.body), real(path, options))""")
        return lambda: [json.loads(body) for body in self.run("return sent")]

    def emulate(self, width=1000, height=860, scheme="light"):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def photograph(self, name):
        if folder := os.environ.get("QUERN_SCREENSHOTS"):
            self.browser.save_screenshot(Path(folder) / f"{name}.png")

    @property
    def draft(self):
        return self.find("#input").get_property("value")

    @property
    def notice(self):
        return self.texts("#notice:not([hidden]) span")

    @property
    def is_dark(self):
        return int(self.run("return getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")) < 128


@pytest.fixture
def page(browser):
    """No script may fail, and nothing may run into the page's own policy. Refused requests are the tests' own."""
    made = Page(browser)
    made.emulate()
    yield made
    made.run("localStorage.clear(); sessionStorage.clear(); Storage.prototype.setItem = () => {}")
    assert [entry["message"] for entry in browser.get_log("browser") if entry["source"] != "network"] == []


def test_a_reply_is_shown_with_its_markdown_reasoning_and_speed(page, site):
    page.open(site)
    wait_until(lambda: page.texts("#model-name") == ["tiny-chat"])
    page.photograph("empty")
    page.press("How do I sort a list?", Keys.ENTER)
    page.wait_for_reply()
    assert (page.texts(".answer h3"), page.texts(".answer ol ul code")) == (["Sorting a list"], ["len"])
    assert page.texts(".answer td.right") == ["a new list", "None"]
    assert page.texts(".reasoning div") == ["Compare the two ways."] and not page.find(".reasoning div").is_displayed()
    assert page.texts(".figures")[0].startswith(f"{len(SCRIPTS['?']) + 1} tokens at ")

    assert not page.is_dark
    page.photograph("light")
    page.emulate(scheme="dark")
    assert page.is_dark
    page.photograph("dark")
    page.emulate(360, 780)
    assert page.run("return [innerWidth, scroller.scrollWidth - scroller.clientWidth]") == [360, 0]
    page.photograph("phone")

    page.find(".code .copy").click()
    wait_until(lambda: page.texts(".code .copy") == ["Copied"])
    page.find("#input").send_keys(Keys.CONTROL, "v")
    assert page.draft == GUIDE.split("```")[1].removeprefix("python").strip()
    addresses = page.run("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert addresses and all(address.startswith(f"{site.url}/") for address in addresses)


def test_markup_stays_text_and_the_policy_would_stop_it(page, site):
    page.open(site).say(MARKUP)
    assert page.texts(".user, .reasoning div, .answer") == [MARKUP, f"Hm {MARKUP}", MARKUP]
    assert (page.texts("#messages :is(img, script)"), page.browser.title) == ([], "Quern")
    assert page.run("try { document.body.innerHTML = '<b>' } catch (error) { return error.name }") == "TypeError"
    assert "TrustedHTML" in page.browser.get_log("browser")[-1]["message"]
    assert "default-src 'none'" in site.get("/").headers["Content-Security-Policy"]


def link(address, text):
    return f'<a href="{address}" title="{address}" target="_blank" rel="noopener noreferrer">{text}</a>'


# As CommonMark and GitHub's extensions have them, but that a line end is a break, HTML is text and an image is a link.
MARKDOWN = {
    "*a* **b** ***c*** ~~d~~": "<p><em>a</em> <strong>b</strong> <em><strong>c</strong></em> <del>d</del></p>",
    "*a**b**c*": "<p><em>a<strong>b</strong>c</em></p>",
    "**a *b***": "<p><strong>a <em>b</em></strong></p>",
    "2 * 3 * 4, snake_case_name, **open": "<p>2 * 3 * 4, snake_case_name, **open</p>",
    "这是**「重点」**内容": "<p>这是<strong>「重点」</strong>内容</p>",
    "\\*a\\* `` `*b*` `` `c\nd": "<p>*a* <code>`*b*`</code> `c<br>d</p>",
    "[*a*](https://example.com/a_(b))": f"<p>{link('https://example.com/a_(b)', '<em>a</em>')}</p>",
    "(see https://example.com/a).": f"<p>(see {link('https://example.com/a', 'https://example.com/a')}).</p>",
    "![cat](https://example.com/c.png)": f"<p>{link('https://example.com/c.png', 'Image: cat')}</p>",
    "[a](javascript:go()) [b](data:,x) [c](/health) x[0]": "<p>[a](javascript:go()) [b](data:,x) [c](/health) x[0]</p>",
    "# C# #\n#no\n***": "<h2>C#</h2><p>#no</p><hr>",
    "a\r\n- b\n\t- c\n\n- d": "<p>a</p><ul><li><p>b</p><ul><li><p>c</p></li></ul></li><li><p>d</p></li></ul>",
    "9. a\n  * b\n10. c": '<ol start="9"><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li></ol>',
    "> a\n> > b\n\nc": "<blockquote><p>a</p><blockquote><p>b</p></blockquote></blockquote><p>c</p>",
    "````md\n```\n<b>\n```\n````\nc": "<pre><code>```\n&lt;b&gt;\n```</code></pre><p>c</p>",
    "- a\n  ```make\n  x:\n  \ty": "<ul><li><p>a</p><pre><code>x:\n\ty</code></pre></li></ul>",
    "a | b\n:-:|-\n`c\\|d` | e": (
        '<table><thead><tr><th class="center">a</th><th>b</th></tr></thead>'
        '<tbody><tr><td class="center"><code>c|d</code></td><td>e</td></tr></tbody></table>'
    ),
}
RENDER = """
const { showMarkdown } = await import("./page/markdown.js");
return arguments[0].map((text) => {
  const node = document.createElement("div");
  for (let end = arguments[1] ? 0 : text.length; end <= text.length; end++) showMarkdown(node, text.slice(0, end));
  node.querySelectorAll(".code, .table").forEach((frame) => frame.replaceWith(frame.lastChild));
  return node.innerHTML.replaceAll(/ dir="auto"| class=""/g, "");
});
"""


def test_markdown_is_the_same_whole_and_as_it_grows(page, site):
    page.open(site)
    for grows in False, True:
        assert dict(zip(MARKDOWN, page.run(RENDER, list(MARKDOWN), grows), strict=True)) == MARKDOWN

    runaways = [unit * 5000 + "end" for unit in ("> ", "- ", "[", "*a ", "**a *", "[a](", "` ``", "|")]
    assert all("end" in html for html in page.run(RENDER, runaways, False))


def test_markdown_past_its_limits_stays_text(page, site):
    tables = ["a|" * count + "\n" + "-|" * count for count in (64, 65)]
    texts = ["> " * 17 + "a", "- " * 17 + "a", "*a " * 33 + "b* " * 33, *tables]
    quotes, lists, marks, widest, too_wide = page.open(site).run(RENDER, texts, False)
    assert (quotes.count("<blockquote>"), lists.count("<ul>"), marks.count("<em>")) == (16, 16, 32)
    assert "<p>&gt; a</p>" in quotes and "<p>- a</p>" in lists and marks.count("*") == 2
    assert (widest.count("<th>"), too_wide) == (64, f"<p>{tables[1]}</p>".replace("\n", "<br>"))


def test_enter_sends_unless_it_picks_a_word_or_has_shift(page, site):
    page.open(site).press("a", Keys.SHIFT, Keys.ENTER, Keys.NULL, "b")
    for detail in {"isComposing": True}, {"keyCode": 229}:
        event = {"key": "Enter"} | detail
        page.run("document.activeElement.dispatchEvent(new KeyboardEvent('keydown', arguments[0]))", event)
    assert (page.draft, page.texts("article")) == ("a\nb", [])
    page.press(Keys.ENTER)
    page.wait_for_reply()
    assert (page.draft, page.texts(".user")) == ("", ["a\nb"])


def test_what_an_earlier_version_stored_is_shown(page, site):
    stored = json.loads((Path(__file__).parents[1] / "fixtures" / "stored" / "page-1.json").read_text())
    page.open(site).run("Storage.prototype.put = Storage.prototype.setItem; Storage.prototype.setItem = () => {}")
    for storage, records in stored.items():
        for name, value in records.items():
            page.run(f"{storage}.put(...arguments)", name, json.dumps(value))
    page.browser.refresh()
    assert (page.draft, page.texts(".user"), page.is_dark) == ("Half a", ["Hello"], True)
    assert page.texts(".remark, .figures") == ["The reply was cut short.", "9 tokens/s"]

    sent = page.watch_requests()
    page.say("More")
    [body] = sent()
    assert [message["content"] for message in body["messages"]] == ["Be brief.", "Hello", "Hi", "More"]
    assert (body["messages"][2]["reasoning_content"], body["temperature"]) == ("A greeting.", 0.25)


def test_settings_and_the_chat_outlast_a_reload_and_reach_the_server(page, site):
    page.open(site).set(system="Be brief.", temperature="0.25", max_tokens="1", theme="Dark")
    page.say("Hello")
    page.press("Half a")
    page.browser.refresh()
    assert (page.draft, page.texts(".user"), page.is_dark) == ("Half a", ["Hello"], True)
    assert "cut short" in page.texts(".remark")[0]
    assert page.run("return [...Object.keys(localStorage), ...Object.keys(sessionStorage)]") == [
        "quern.settings.v1",
        "quern.chat.v1",
    ]

    sent = page.watch_requests()
    page.find(".regenerate").click()
    page.wait_for_reply()
    page.say("More")
    again, more = sent()
    assert [message["content"] for message in more["messages"]] == ["Be brief.", "Hello", "Hi", "More"]
    assert (again["messages"], again["temperature"], "top_p" in again) == (more["messages"][:2], 0.25, False)

    page.find("#new-chat").click()
    assert page.texts("article") == []
    page.find("#notice-action").click()
    assert page.texts(".user") == ["Hello", "More"]
    page.find("#open-settings").click()
    page.photograph("settings")


def test_the_model_can_be_chosen_among_those_that_chat(page, serve, model, scripted, tiny_model):
    with serve(tiny_model("speech"), scripted, model) as own:
        page.open(own)
        wait_until(lambda: page.texts("[name=model] option") == ["scripted", "tiny-chat"])
        page.set(model="tiny-chat")
        page.say("How?")
        assert page.texts("#model-name, .answer h3") == ["tiny-chat", "Sorting a list"]


def test_a_full_context_gives_the_message_back(page, site):
    long = "A long message. " * 70
    page.open(site).say("Hello")
    page.say(long)
    assert "exceeds the available context size" in page.notice[0]
    assert (page.draft, page.texts(".user")) == (long, ["Hello"])
    page.photograph("error")


def test_loading_and_a_wrong_key_are_explained(page, serve, model):
    template = json.loads((model / "tokenizer_config.json").read_text())["chat_template"]
    with serve(model, "--api-key", "secr€t", "--chat-template-file", "-", waits=False) as own:
        page.open(own)
        wait_until(lambda: page.notice == ["The model is loading."])
        own.finish_loading(template)
        wait_until(lambda: page.notice == ["This server needs an API key."])

        page.set(key="sec")
        page.say("Hello")
        assert (page.notice, page.draft) == (["The server refused the API key."], "Hello")
        page.find("#notice-action").click()
        page.press(Keys.END, "r€t", Keys.ENTER)
        wait_until(lambda: page.notice == [])
        page.find("#send").click()
        page.wait_for_reply()
        assert page.texts(".answer") == ["Hi all"]


def test_a_reply_that_is_stopped_or_loses_its_server_is_kept(page, serve, model):
    with serve(model, "--ignore-eos", "-c", 1 << 20) as own:
        page.open(own).press("Hello", Keys.ENTER)
        wait_until(lambda: page.texts("[aria-busy=true] p:not(:empty)"))
        page.press(Keys.ESCAPE)
        assert page.texts(".remark, #send") == ["Stopped.", "Send"] and page.texts(".answer p")
        wait_until(lambda: own.metric(RUNNING) == 0)

        page.find(".regenerate").click()
        wait_until(lambda: page.texts("[aria-busy=true] p:not(:empty)"))
        own.process.kill()
        own.process.wait()
    page.wait_for_reply()
    assert page.notice == ["The connection to the server was lost."] and page.texts(".answer p")

    kept = page.texts(".answer")
    page.find(".regenerate").click()
    page.wait_for_reply()
    page.say("Anyone there")
    assert "cannot be reached" in page.notice[0]
    assert (page.draft, page.texts(".answer")) == ("Anyone there", kept)


def test_the_page_can_be_turned_off(serve, model, site):
    assert (site.get("/page/chat.js").status, site.get("/page/none.js").status) == (200, 404)
    with serve(model, "--no-webui") as own:
        assert own.get("/").status == own.get("/page/chat.js").status == 404
