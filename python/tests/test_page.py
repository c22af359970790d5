"""`--html`, in a browser. With SCREENSHOTS set to a folder, each page's picture goes there."""

import json
import os
from pathlib import Path
from xml.etree import ElementTree

import pytest

MARKUP = "</text></svg><img id=injected src=x>&amp;"
# The texts of a chart that stick out of it, or lie on one another.
CLASHES = """svg => {
    const [frame, texts] = [svg.getBoundingClientRect(), [...svg.querySelectorAll("text")].filter(it => it.textContent.trim())];
    const boxes = texts.map(it => it.getBoundingClientRect());
    const meet = (a, b) => a !== b && a.left < b.right - 2 && b.left < a.right - 2 && a.top < b.bottom - 3 && b.top < a.bottom - 3;
    const isOut = it => it.left < frame.left - 2 || it.right > frame.right + 2 || it.bottom > frame.bottom + 2;
    return texts.filter((_, at) => isOut(boxes[at]) || boxes.some(it => meet(it, boxes[at]))).map(it => it.textContent);
}"""


@pytest.fixture
def show(browser, command, request):
    def show(*arguments, status=0):
        command(*arguments, "--html=page.html", status=status)
        page, seen = browser.new_page(offline=True, viewport={"width": 1280, "height": 900}), []
        page.on("request", lambda it: seen.append(it.url))
        page.on("console", lambda it: seen.append(it.text))
        page.goto(address := Path("page.html").absolute().as_uri())
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{request.node.name[5:45]}.png"), full_page=True)
        assert seen == [address] and page.locator("#injected").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280
        assert [text for chart in page.locator("svg").all() for text in chart.evaluate(CLASHES)] == []
        return page

    return show


def test_the_verdict_says_who_missed_what_and_why(show, repository):
    page = show("sim", repository / "examples/sizing.toml", "--set=policy.compute=rr", status=1)
    verdict = page.locator("#verdict").inner_text()
    assert "missed a promise" in verdict and "rpc missed p99" in verdict and "cores were with other tenants" in verdict
    assert {"Cores", "Latency of packets", "Queues"} <= set(page.locator("figcaption span").all_inner_texts())


def test_names_and_output_stay_text_and_each_chart_saves_as_svg(show):
    Path("k.c").write_text(
        f'#include <handler.h>\n#include <stdio.h>\nvoid ph(handler_args_t *a) {{ printf("{MARKUP}"); }}'
    )
    Path("s.toml").write_text(f"""tenants.{json.dumps(MARKUP)} = {{ kernel = "k.c", expect.p99 = "1ns" }}
        tenants."<b>\\u0000\\uffff".kernel = "builtin:echo"
        traffic = [{{ packets = 1 }}]""")
    page = show("sim", "s.toml", status=1)
    assert MARKUP in page.locator("#verdict b").inner_text() and f"| {MARKUP}" in page.locator("pre").text_content()
    assert (links := page.get_by_text("Save as SVG").all())
    for link in links:
        with page.expect_download() as saved:
            link.click()
        assert saved.value.suggested_filename.endswith(".svg")
        assert len(ElementTree.parse(saved.value.path()).findall("{*}text")) > 3


def test_a_thousand_tenants_stay_readable(show):
    lines = [
        f"tenants.customer-{at} = {{ kernel = 'builtin:spin', params = [{100 + at * 7919 % 3000}] }}"
        for at in range(1000)
    ]
    lines[617] = "tenants.needy = { kernel = 'builtin:spin', params = [9000], expect.p99 = '5us' }"
    traffic = "run.duration = '5ms'\ntraffic = [{ rate = '21kpps', arrivals = 'poisson' }]\n"
    Path("s.toml").write_text(traffic + "\n".join(lines))
    page = show("sim", "s.toml", status=1)
    legend = page.locator("svg").first.text_content()
    assert (
        page.locator("#verdict b").first.inner_text() == "needy"
        and "needy" in legend
        and "990 others" in page.inner_text("body")
    )
    assert page.locator("tr:has(td)").count() == 1000 and page.evaluate("document.body.scrollHeight") < 5000
    assert Path("page.html").stat().st_size < 2e6


def test_requests_to_accelerators_are_charted(show, repository):
    assert "Latency of requests to accelerators" in show("sim", repository / "examples/promises.toml").inner_text(
        "body"
    )


def test_a_node_has_a_page(show, repository):
    page = show("serve", repository / "examples/late-joiners.toml")
    assert "Served for" in page.inner_text(".origin") and page.locator("svg").count() >= 4


def test_a_sweep_has_a_panel_for_each_policy(show, repository):
    grid = ["--set=policy.compute=rr,fair", "--set=device.cores=0,12,16,24,32", "--seeds=3"]
    page = show("sweep", repository / "examples/sizing.toml", *grid, status=1)
    assert "of 10 points missed a promise or failed" in page.inner_text("#verdict") and page.locator("svg").count() == 8


def test_a_comparison_has_bars(show, repository):
    page = show("sim", repository / "examples/late-joiners.toml", "--compare=policy.compute=rr,wlbvt,fair")
    assert "wlbvt" in page.locator("svg").first.text_content()


@pytest.mark.parametrize("paper", ["osmosis", "shaping"])
def test_a_reproduction_of(show, paper):
    page = show("reproduce", paper, *(["--figure=9"] if paper == "osmosis" else []))
    assert "values and trends agree" in page.inner_text("#verdict") and page.locator("svg").count() > 0
