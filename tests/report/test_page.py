"""The page, as headless Chromium shows it."""

import html
import json
import re
import shutil

import numpy as np
import pytest

from dev.command import coralnpu, execute
from dev.tflite import Model, Quantization, Weights
from tests.check.support import write
from tests.report.support import network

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
  all("#layers a")[0]?.click();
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
      plan: ["#cycles .bar", "#cycles .cascade", "#arena .block", ".ring"].map(it => all(it).length),
      tables: Object.fromEntries(all("table").map(table => [table.id,
        [...table.tBodies[0].rows].map(row => [...row.cells].map(it => it.textContent))])),
      advice: all("#advice li").map(it => it.textContent),
      overlaps: all("svg").flatMap(svg => {
        const texts = [...svg.querySelectorAll("text")];
        const meet = pair => {
          const [a, b] = pair.map(it => it.getBoundingClientRect());
          return a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 3 && b.top < a.bottom - 3;
        };
        const pairs = texts.flatMap((a, at) => texts.slice(0, at).map(b => [a, b]));
        return pairs.filter(meet).map(pair => pair.map(it => it.textContent));
      }),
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
    return folder / "page.html", coralnpu("report", source, "--no-advice", "-o", folder / "page.html").stdout


def test_names_stay_text_and_nothing_is_fetched(reported):
    page, table = reported
    assert all(name[-40:] in table for name in NAMES)
    assert not re.search(r"<script|<img|<b>\.|https?:|url\(|@import", page.read_text())


def shown(page, tmp_path, scheme, width):
    """What the probe sees, once the faults that no page may have are ruled out."""
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    probed = write(tmp_path / "probed.html", page.read_text().replace("</body>", PROBE + "</body>"))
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
    faults = ("foreign", "loaded", "clipped", "overlaps", "broken", "scrolls", "wasOpen")
    assert {key: seen[key] for key in faults if seen[key]} == {}
    background, ink = seen["colours"]
    assert (background - ink if scheme == "light" else ink - background) > 150
    return seen


def test_the_page_in_a_narrow_browser(reported, tmp_path):
    seen = shown(reported[0], tmp_path, "dark", 500)
    assert (seen["title"], seen["names"]) == ("<b>.tflite - Coral NPU report", NAMES)
    assert all(name in tip for name, tip in zip(NAMES * 2, seen["tips"], strict=True))
    assert seen["marks"] == [6, 3, 6]
    [code] = seen["code"]
    assert "vsetivli" in code and "mpause" in code


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    """The page and the JSON for a model of over 150 layers, and those that compare two systems for it."""
    folder = tmp_path_factory.mktemp("deep")
    model = write(folder / "<img src=x>.tflite", network(blocks=73))
    board = write(folder / "board.toml", "base = 'ddr'\nname = '<script>a</script>'")
    for name, flags in ("one", [f"--system={board}"]), ("two", ["--system=production", f"--system={board}"]):
        coralnpu("report", model, *flags, "-o", folder / f"{name}.html", "-o", folder / f"{name}.json")
    return folder


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_model_of_150_layers(deep, tmp_path, scheme):
    seen, document = (
        shown(deep / "one.html", tmp_path, scheme, 1360),
        json.loads((deep / "one.json").read_text()),
    )
    layers, tables = document["layers"], seen["tables"]
    timed = [it for it in layers if it["cycles"]]
    assert seen["names"] == [it["layer"] for it in layers] and len(timed) >= 150
    without_macs = sum(it["macs"] is None for it in timed)
    assert seen["plan"] == [len(timed), len(document["cascades"]), len(document["arena"]), without_macs]
    assert all(seen["plan"]) and seen["marks"][1] == len(timed)
    assert [row[0] for row in tables["costliest"]] == [layers[it]["layer"] for it in document["costliest"]]
    assert [row[0] for row in tables["kinds"]] == [it["kind"] for it in document["kinds"]]
    pairs = list(zip(seen["advice"], document["advice"], strict=True))
    assert pairs and all(f"{it['change']}: saves {it['saved_cycles']:,} cycles" in text for text, it in pairs)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_comparison(deep, tmp_path, scheme):
    tables = shown(deep / "two.html", tmp_path, scheme, 1360)["tables"]
    reports = [it["report"] for it in json.loads((deep / "two.json").read_text())["entries"]]
    assert [row[:2] for row in tables["comparison"]] == [
        ["<img src=x>.tflite", system] for system in ("production", "<script>a</script>")
    ]
    for column, (row, report) in enumerate(zip(tables["comparison"], reports, strict=True), 2):
        assert f"{report['totals']['cycles']:,}" in row
        assert (
            sum(int(it[column].replace(",", "").replace("-", "0")) for it in tables["by-layer"])
            == report["totals"]["cycles"]
        )
