"""One sitting of a new user, in real JupyterLab with every outside request blocked."""

import re

import pytest

from data.generators.ops import model_rows, write_report
from tests.live_lab import PATIENCE_MS, open_explorer, serving

expect = pytest.importorskip("playwright.sync_api").expect

HOSTILE = "<img src=x onerror=alert(1)>"
# Where the first pixel of this colour is, in the first row of pixels that has it below the legend.
FIRST_PIXEL = """(canvas, [r, g, b]) => {
  const { data, width } = canvas.getContext("2d").getImageData(0, 50, canvas.width, canvas.height);
  for (let i = 0; i < data.length; i += 4)
    if (data[i] === r && data[i + 1] === g && data[i + 2] === b)
      return { x: ((i / 4) % width) + 3, y: Math.floor(i / 4 / width) + 55 };
}"""
COMPUTE, TENSOR_MANIPULATION = [0x00, 0x9E, 0x73], [0xE6, 0x9F, 0x00]


def shows(place, text):
    expect(place).to_contain_text(text, timeout=PATIENCE_MS)


def test_pick_filter_click_zoom_compare_and_export(tmp_path, browser, open_offline):
    for name, tuned in (("after", True), ("before", False)):
        rows = model_rows(layers=1, tuned=tuned, noise=0)
        for row in rows:
            row["OP CODE"] = row["OP CODE"].replace("HaloDeviceOperation", HOSTILE)
        write_report(tmp_path / "runs" / f"{name}.csv", rows)

    with serving(tmp_path, "runs") as server:
        assert server["hostname"] == "127.0.0.1" and server["token"]
        page, problems = open_explorer(browser, server)
        main, op, code = page.locator(".wb-panel").first, page.locator(".wb-opened"), page.locator(".wb-code")
        chart = main.locator(".wb-chart")

        def redrawn_by(action):
            before = chart.get_attribute("data-drawn")
            action()
            expect(chart).not_to_have_attribute("data-drawn", before, timeout=PATIENCE_MS)

        def click_mark(colour):
            canvas = chart.locator("canvas")
            canvas.click(position=canvas.evaluate(FIRST_PIXEL, colour))

        shows(main, "Where did the time go in before?")
        chart.locator("canvas").wait_for()
        redrawn_by(page.locator(".wb-picker").get_by_text("after", exact=True).click)
        shows(main, "Where did the time go in after?")
        shows(main.locator("tbody").last, HOSTILE)
        click_mark(TENSOR_MANIPULATION)
        shows(op, "PermuteDeviceOperation")
        shows(op, "1x8x512x512")
        shows(op, "Spread it over more cores")

        # Clicks and zooms must still reach Python after the chart has got other data.
        redrawn_by(lambda: page.select_option(".wb-filters .wb-op select", label="SDPAOperation"))
        shows(main, "1 op takes 305.0 µs")
        expect(op).to_be_hidden()
        expect(page.locator(".wb-window select")).to_have_value("steady state")
        redrawn_by(main.get_by_role("button", name="Timeline").click)
        click_mark(COMPUTE)
        shows(op, "It takes 305.0 µs")
        chart.locator("canvas").hover(position={"x": 400, "y": 60})
        redrawn_by(lambda: page.mouse.wheel(0, -500))
        shows(code, re.compile(r"op='SDPAOperation'.*time_range=\(\d+, \d+\)", re.DOTALL))
        redrawn_by(main.get_by_role("button", name="Zoom out").click)
        expect(code).not_to_contain_text("time_range")

        page.get_by_label("before as baseline").click()
        shows(page.locator(".wb-picker"), "Now tick a candidate.")
        page.get_by_label("after as candidate").click()
        shows(main, "What changed from before to after?")
        slower = main.locator(".wb-table tbody tr", has_text="slower")
        shows(slower, "cores 32 → 16")
        slower.click()
        shows(op, re.compile(r"LayerNormDeviceOperation, ID \d+It takes 54.0 µs"))
        op.get_by_role("button", name="baseline").click()
        shows(op, "It takes 31.0 µs")

        page.get_by_role("button", name="Export report").click()
        shows(page.locator(".wb-export"), "before-vs-after.html")

        page.locator(".jp-CodeCell", has_text="explorer.selection.head()").locator(".cm-content").click()
        page.keyboard.press("Control+Enter")
        shows(page.locator(".jp-OutputArea table.dataframe"), "baseline_row")
        assert problems == []
        page.close()

    report, problems = open_offline(tmp_path / "before-vs-after.html")
    shows(report.locator("body"), "What changed from before to after?")
    shows(report.locator("body"), "It takes 31.0 µs")
    assert (report.locator("canvas").count(), problems) == (2, [])
