"""How fast Chromium opens and zooms the page of `preport html` with 100,000 distinct stacks, and opens rustc's SVG."""

import json
import os
import random
import re
import signal
import statistics
import subprocess
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .harness import Bench
from .programs import RUSTC, repeated

STACKS = 100_000
FUNCTIONS = 20_000
FLAGS = ["--headless=new", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--window-size=1600,1000"]

# A timer that is set in an animation frame fires once that frame has been drawn.
DRAWN = "const drawn = () => new Promise(done => requestAnimationFrame(() => setTimeout(done)));"
OPENED = DRAWN + "return drawn().then(() => [performance.now(), document.getElementById('focus').textContent]);"
ZOOMS = (
    DRAWN
    + """
    const canvas = document.getElementById('flame'), times = [], withPanel = [], places = new Set();
    const timed = async (act) => {
        const [began, zoomed] = [performance.now(), drawn()];
        act();
        await zoomed;
        times.push(performance.now() - began);
        while (document.getElementById('views').ariaBusy == 'true') await drawn();
        withPanel.push(performance.now() - began);
        places.add(document.getElementById('focus').textContent);
    };
    return (async () => {
        for (let row = 1; row <= 10; row++) {
            const {left, top, width} = canvas.getBoundingClientRect();
            const at = {clientX: left + width * row / 23, clientY: top + 19 * row + 9};
            await timed(() => canvas.dispatchEvent(new MouseEvent('click', at)));
            await timed(() => document.getElementById('unzoom').click());
        }
        return [Math.max(...times), Math.max(...withPanel), places.size];
    })();"""
)
CHANGES = (
    DRAWN
    + """
    const times = [];
    return (async () => {
        for (const id of ['reverse', 'reverse', 'collapse']) {
            const began = performance.now();
            document.getElementById(id).click();
            await drawn();
            times.push(performance.now() - began);
        }
        return [times[0], times[2]];
    })();"""
)
# The picture's script gives each frame a class once it has laid the frames out.
PICTURE_OPENED = (
    DRAWN
    + """return (async () => {
        do await drawn(); while (!document.getElementById('f0').hasAttribute('class'));
        return drawn().then(() => performance.now());
    })();"""
)


def write_samples(bench: Bench) -> None:
    """One sample for each stack. Each follows an earlier one for a while, and goes on to 20 to 40 frames."""
    dice = random.Random(1)
    names = [f"project::module{n % 97}::Type{n % 1013}::method{n}" for n in range(FUNCTIONS)]
    stacks: list[tuple[str, ...]] = [("main",)]
    seen: set[tuple[str, ...]] = set()
    with open(bench.folder / "samples.jsonl", "w") as file:
        while len(seen) < STACKS:
            shared = dice.choice(stacks)[: dice.randint(1, 19)]
            stack = (*shared, *dice.choices(names, k=dice.randint(20, 40) - len(shared)))
            stacks.append(stack)
            seen.add(stack)
            sample = {"time_ns": len(seen) * 10**6, "event": "cpu-clock", "unit": "nanoseconds", "period": 10**6}
            print(json.dumps({**sample, "comm": "worker", "tid": dice.randint(1, 8), "stack": stack}), file=file)


@contextmanager
def browser(bench: Bench) -> Iterator[Callable[[str, object], Any]]:
    """A function that sends a WebDriver command to a Chromium of our own."""
    with bench.start("TMPDIR=$PWD exec chromedriver --port=0", stdout=subprocess.PIPE) as driver:
        try:
            announcements = (re.search(rb"successfully on port (\d+)", line) for line in driver.stdout or [])
            url = f"http://127.0.0.1:{int(next(filter(None, announcements))[1])}/session"
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def send(path: str, body: object) -> Any:
                return json.load(opener.open(url + path, json.dumps(body).encode()))["value"]

            options = {"goog:chromeOptions": {"args": [*FLAGS, "--host-resolver-rules=MAP * ~NOTFOUND"]}}
            url += "/" + send("", {"capabilities": {"alwaysMatch": options}})["sessionId"]
            yield send
        finally:
            os.killpg(driver.pid, signal.SIGKILL)


def measure_picture(bench: Bench) -> None:
    bench.run(f"pcollect -F 9973 -- {repeated(RUSTC, 2)} | psym | pfold | flamegraph > rustc.svg")
    picture, times = bench.folder / "rustc.svg", []
    with browser(bench) as send:
        for _ in range(3):
            send("/url", {"url": "about:blank"})
            send("/url", {"url": picture.as_uri()})
            times.append(send("/execute/sync", {"script": PICTURE_OPENED, "args": []}))
    opened = statistics.median(times) / 1000
    size = f"{picture.stat().st_size / 1e6:.1f} MB"
    bench.row("flamegraph of rustc: opening it", f"{opened:.2f} s, {size}", "", "1 s", opened <= 1)


def measure(bench: Bench) -> None:
    measure_picture(bench)
    write_samples(bench)
    bench.run("pconvert --from jsonl samples.jsonl > stacks.named")
    _, usage = bench.run("preport html stacks.named -o report.html")
    page = bench.folder / "report.html"
    size = f"{page.stat().st_size / 1e6:.1f} MB, in {usage.wall:.1f} s and {usage.peak_mb:.0f} MB of memory"
    bench.row(f"preport html, {STACKS:,} distinct stacks: the page", size)

    visits = []
    with browser(bench) as send:

        def run(script: str) -> Any:
            return send("/execute/sync", {"script": script, "args": []})

        for _ in range(3):
            send("/url", {"url": "about:blank"})
            send("/url", {"url": page.as_uri()})
            (opened, focus), (zoomed, chosen, places) = run(OPENED), run(ZOOMS)
            if not focus.endswith(f" {STACKS // 1000} s") or places < 4:
                raise SystemExit(f"the page shows {focus!r}, and zoomed to {places} places")
            visits.append((opened, zoomed, chosen, *run(CHANGES)))
    opened, zoomed, chosen, reversed_, edited = (statistics.median(times) for times in zip(*visits, strict=True))
    bench.row("preport html: opening it", f"{opened / 1000:.2f} s", "", "2 s", opened <= 2000)
    bench.row("preport html: the slowest of 20 zooms", f"{zoomed:.0f} ms", "", "100 ms", zoomed <= 100)
    bench.row("preport html: the same until its callers and callees are shown", f"{chosen:.0f} ms")
    bench.row("preport html: reversing it", f"{reversed_:.0f} ms")
    bench.row("preport html: a stack edit", f"{edited:.0f} ms")
