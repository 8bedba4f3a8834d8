"""Rewrites docs/reference, for `make reference`."""

from scripts.reference.pages import FOLDER, PAGES

for name, page in PAGES.items():
    (FOLDER / name).write_text(page(), encoding="utf-8")
