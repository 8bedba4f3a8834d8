"""Takes the README's picture of the console, from a real server under a light load."""

import argparse
import importlib.resources
import io
import threading
import time
from pathlib import Path

from PIL import Image

import inferry
from scripts import demo
from tests.e2e.browser import chromium
from tests.e2e.server_process import PATIENCE, ROOT, ServerProcess

PHOTOGRAPH = Path(str(importlib.resources.files("skimage") / "data" / demo.PHOTOGRAPH))
LOAD_SECONDS = 24
WIDTH = 1400


def ask_for_a_while(server, model):
    end = time.monotonic() + LOAD_SECONDS
    with inferry.Client(server.address, timeout=PATIENCE) as client:
        while time.monotonic() < end:
            client.detect(model, PHOTOGRAPH)
            time.sleep(0.02)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        type=Path,
        metavar="FOLDER",
        help="models to serve, with the detector to show first; by default the demo's",
    )
    parser.add_argument("--output", type=Path, default=ROOT / "docs" / "console.webp")
    arguments = parser.parse_args()
    models = arguments.models or [f"hf://{demo.DETECTOR}", f"hf://{demo.CLASSIFIER}"]
    detector = Path(models[0]).name

    with ServerProcess(*models) as server, chromium() as page:
        page.emulate(WIDTH, 900)
        page.command("Emulation.setScrollbarsHidden", hidden=True)
        page.open(server, detector)
        page.time_steps()
        page.find("#slowest").click()
        load = threading.Thread(target=ask_for_a_while, args=(server, detector))
        load.start()
        time.sleep(LOAD_SECONDS - 2)
        page.drop(PHOTOGRAPH)
        page.script("document.activeElement.blur(); scrollTo(0, 0)")
        # Down to the plan's third step.
        last_row = page.find("#plan tbody tr:nth-child(3)").rect
        page.emulate(WIDTH, round(last_row["y"] + last_row["height"]))
        shot = Image.open(io.BytesIO(page.driver.get_screenshot_as_png()))
        load.join()
    shot.convert("RGB").save(arguments.output, quality=85, method=6)
    print(f"{arguments.output}: the photograph is {demo.CREDIT}")


if __name__ == "__main__":
    main()
