"""Seeded pages of text, and the repository that reads them."""

import shutil
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from scripts.examples.pipelines import OCR_WEIGHTS, add_ocr_weights
from tests.e2e.server_process import ROOT
from tests.trained.fetch import from_wheel

EXPECTED = Path(__file__).with_name("ocr_expected.json")
FONTS = ["DejaVuSans.ttf", "DejaVuSerif.ttf", "DejaVuSansMono.ttf", "DejaVuSans-Bold.ttf"]
PHRASES = (
    "ferry harbour ticket Bergen Oslo night cabin deck coffee total invoice order 2026 14:30 "
    "$12.50 No.7 platform delay return window luggage, weight 23kg gate (north) Monday receipt "
    "VAT 25% thank you for travelling with us. café Zürich"
)
WORDS = PHRASES.split()
# By page, in degrees anticlockwise.
TILTS = [0, 0, 0, 0, 0, 0, 2, -3, 5, -8, 12, -17, 25, 180, 180, 180, 176, 187, 90, 270, 0, 1, -1, 0]
SIZES = [(640, 480), (520, 600), (800, 760), (450, 380)]


def page(seed, size=None, most_lines=5):
    rng = np.random.default_rng(seed)
    width, height = size or SIZES[seed % len(SIZES)]
    paper, ink = (tuple(map(int, rng.integers(*span, 3))) for span in [(205, 256), (0, 70)])
    if seed % 7 == 5:
        paper, ink = ink, paper
    picture = Image.new("RGB", (width, height), paper)
    canvas, top = ImageDraw.Draw(picture), height // 6
    for _ in range(most_lines):
        letters = int(rng.integers(17, 34))
        font = ImageFont.truetype(rng.choice(FONTS), letters, layout_engine=ImageFont.Layout.BASIC)
        words = list(rng.choice(WORDS, rng.integers(2, width // 70)))
        while font.getlength(" ".join(words)) > 0.72 * width:
            words.pop()
        if top + letters < 0.88 * height:
            canvas.text((rng.integers(width // 10, width // 5), top), " ".join(words), ink, font)
        top += int(letters * rng.uniform(1.5, 2.2))
    tilt = TILTS[seed % len(TILTS)]
    picture = picture.rotate(tilt, Image.BICUBIC, expand=tilt % 90 == 0, fillcolor=paper)
    if seed % 3 == 1:
        picture = picture.filter(ImageFilter.GaussianBlur(0.7))
    grain = rng.normal(0, 2 * (seed % 4), (picture.height, picture.width, 1))
    return np.uint8((np.asarray(picture) + grain).clip(0, 255))


def write_repository(folder):
    shutil.copytree(ROOT / "examples" / "ocr", folder)
    files = [from_wheel(Path(member).name) for member in OCR_WEIGHTS.values()]
    add_ocr_weights(folder, files[0].parent)
    return folder
