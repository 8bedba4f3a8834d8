"""Records what RapidOCR reads on the pages of pages.py, one line at a time.

make build/rapidocr/installed
PYTHONPATH=build/rapidocr .venv/bin/python -m tests.pipelines.record_ocr
"""

import json

from rapidocr import RapidOCR

from tests.pipelines import pages


def main():
    reader = RapidOCR(params={"Rec.rec_batch_num": 1, "Global.log_level": "error"})
    records = []
    for seed in range(len(pages.TILTS)):
        found = reader(pages.page(seed)[..., ::-1].copy())
        lines = zip(found.txts, found.scores, found.boxes.tolist(), strict=True)
        records.append(json.dumps(list(lines), ensure_ascii=False))
    pages.EXPECTED.write_text("[\n" + ",\n".join(records) + "\n]\n")


if __name__ == "__main__":
    main()
