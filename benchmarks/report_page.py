"""What the report's page costs in Chromium as a graph grows: panning, opening and searching.

python -m benchmarks.report_page [--operators N ...] [--frames N]
"""

import argparse
import tempfile
from pathlib import Path

import tucano
from benchmarks.harness import print_header, print_row
from tests.support.browser import DESK, chromium
from tests.support.report_models import OPS_IN_BLOCK, scoped_blocks

SEARCH_STEPS = 20
# Turns the wheel once in each frame, down and up by turns, so that a small graph stays in view.
PAN = """async (frames) => {
    for (let frame = 0; frame < frames; frame++) {
        const deltaY = Math.floor(frame / 40) % 2 ? -30 : 30;
        document.getElementById("canvas").dispatchEvent(new WheelEvent("wheel", { deltaY }));
        await new Promise(requestAnimationFrame);
    }
}"""
SETTLE = "async () => { for (const _ of [1, 2]) await new Promise(requestAnimationFrame); }"


def measure(browser, path, frames):
    """Milliseconds of CPU time in all of the browser's processes, so that painting counts."""
    system = browser.new_browser_cdp_session()
    page = browser.new_page(**DESK)

    def seconds():
        page.evaluate(SETTLE)
        processes = system.send("SystemInfo.getProcessInfo")["processInfo"]
        return {process["id"]: process["cpuTime"] for process in processes}

    def cost(action, count=1):
        before = seconds()
        action()
        return 1000 * sum(now - before.get(key, 0) for key, now in seconds().items()) / count

    def search():
        for _ in range(SEARCH_STEPS):
            page.keyboard.press("Shift+Enter")
            page.evaluate(SETTLE)

    figures = {"load": cost(lambda: page.goto(path.as_uri()))}
    page.fill("#search", "softmax")
    figures["search step"] = cost(search, SEARCH_STEPS)
    page.keyboard.press("Escape")
    page.fill("#search", "")
    figures["open all"] = cost(lambda: page.evaluate("setAllOpen(true)"))
    for name, scale in ("frame", 1), ("frame, zoomed out", 0.3):
        page.evaluate(f"centreOn(nodes[(nodes.length >> 1) - 25].shape, {scale})")
        page.evaluate(PAN, 80)
        figures[name] = cost(lambda: page.evaluate(PAN, frames), frames)
    page.close()
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operators", type=int, nargs="+", default=[100, 2700, 10000])
    parser.add_argument("--frames", type=int, default=240)
    arguments = parser.parse_args()
    columns = "frame", "frame, zoomed out", "search step", "open all", "load"
    print_header("operators", *columns, "frame, over the first row's")
    first = None
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for count in arguments.operators:
            path = Path(folder, f"{count}.html")
            tucano.inspect(scoped_blocks(count // OPS_IN_BLOCK), html=path)
            figures = measure(browser, path, arguments.frames)
            first = first or figures["frame"]
            cells = [f"{figures[name]:.{int('frame' in name)}f}" for name in columns]
            print_row(f"{count:,}", *cells, f"{figures['frame'] / first:.2f}")


if __name__ == "__main__":
    main()
