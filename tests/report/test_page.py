"""The page, as headless Chromium shows it."""

import html
import json
import re
import shutil

import numpy as np
import pytest

from dev.command import ALL_ON_NPU, coralnpu, execute
from dev.tflite import Model, Quantization, Weights
from tests.check.support import write

NAMES = [
    "<script>document.title='run'</script>",
    "=1+1",
    "\"'></pre></title><img src=x onerror=alert(1)>&amp",
]

#: Added to a copy of the page. It follows the first link to a kernel's code, then writes down what it sees.
PROBE = """<script>
const all = query => [...document.querySelectorAll(query)];
const wasOpen = all("details[open]").length;
addEventListener("load", () => {
  all("#layers a")[0].click();
  setTimeout(() => {
    const inside = mark => {
      const [box, frame] = [mark, mark.closest("svg")].map(it => it.getBoundingClientRect());
      return box.width > 0 && box.height > 0 && box.left >= frame.left - 1 && box.right <= frame.right + 1
        && box.top >= frame.top - 1 && box.bottom <= frame.bottom + 1;
    };
    const style = getComputedStyle(document.body);
    document.body.dataset.seen = JSON.stringify({
      title: document.title,
      names: all("#layers td.name").map(it => it.textContent),
      tips: all("#memory title").map(it => it.textContent),
      foreign: all("script, img, link, iframe, [src]").length - 1,
      loaded: performance.getEntriesByType("resource").length,
      marks: ["#timeline a rect", "#roofline a circle", "#memory a rect"].map(it => all(it).length),
      clipped: all("svg a > :not(title), svg text").filter(it => !inside(it)).map(it => it.outerHTML),
      broken: all("a").filter(it => !document.querySelector(it.getAttribute("href"))).length,
      scrolls: document.documentElement.scrollWidth > innerWidth,
      wasOpen,
      code: all("details[open] pre").map(it => it.innerText),
      colours: [style.backgroundColor, style.color].map(it => Number(it.match(/\\d+/)[0])),
    });
  }, 100);
});
</script>"""


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """A page for three dense layers with awkward names, and the table that came with it."""
    folder, rng = tmp_path_factory.mktemp("page"), np.random.default_rng(0)
    model, unit = Model(), Quantization(0.1, 0)
    x = model.input("x", (1, 32), unit)
    for name in NAMES:
        weights = Weights(rng.integers(-99, 99, (32, 32), np.int8), np.array([0.01]), np.ones(32, np.int32))
        x = model.dense(name, x, weights, unit, "NONE")
    source = write(folder / "<b>.tflite", model.serialize([x]))
    return folder / "page.html", coralnpu("report", source, ALL_ON_NPU, "-o", folder / "page.html").stdout


def test_names_stay_text_and_nothing_is_fetched(reported):
    page, table = reported
    assert all(name[-40:] in table for name in NAMES)
    assert not re.search(r"<script|<img|<b>\.|https?:|url\(|@import", page.read_text())


@pytest.mark.parametrize(("scheme", "width"), [("light", 1360), ("dark", 500)])
def test_the_page_in_a_browser(reported, tmp_path, scheme, width):
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    probed = write(tmp_path / "probed.html", reported[0].read_text().replace("</body>", PROBE + "</body>"))
    # The sandbox cannot start as root, as which containers run.
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += [
        f"--user-data-dir={tmp_path / 'profile'}",
        f"--window-size={width},900",
        "--virtual-time-budget=5000",
    ]
    flags += [f"--blink-settings=preferredColorScheme={int(scheme == 'light')}"]
    document = execute(browser, *flags, "--dump-dom", probed.as_uri()).stdout
    seen = json.loads(html.unescape(re.search(r'<body data-seen="(.*?)"', document)[1]))

    assert (seen["title"], seen["names"]) == ("<b>.tflite - Coral NPU report", NAMES)
    assert all(name in tip for name, tip in zip(NAMES * 2, seen["tips"], strict=True))
    assert seen["marks"] == [6, 3, 6]
    faults = {key: seen[key] for key in ("foreign", "loaded", "clipped", "broken", "scrolls", "wasOpen")}
    assert not any(faults.values()), faults
    [code] = seen["code"]
    assert "vsetivli" in code and "mpause" in code
    background, ink = seen["colours"]
    assert (background - ink if scheme == "light" else ink - background) > 150
