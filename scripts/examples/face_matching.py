"""Fetches YuNet and MobileFace, serves them, and looks for one picture's face in another."""

import argparse
import hashlib
import importlib.resources
import os
import shutil
import sys
import urllib.request
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image
import PIL.ImageOps

import inferry
from scripts import walkthrough
from scripts.walkthrough import CHECKOUT, EXAMPLES_FOLDER


class Weights(NamedTuple):
    model: str
    path: str  # Under HOST: the makers' repository, a commit of it, and the file.
    sha256: str


HOST = "https://raw.githubusercontent.com"
YUNET = "ShiqiYu/libfacedetection.train/0047ac24afb1a50a0c6105001c89d1b5b805dbf1/onnx"
MOBILEFACE = (
    "becauseofAI/MobileFace/128cea33b928dc9bb6d1963202b57a97f5661ccf"
    "/MobileFace_Identification/MobileFace_Identification_V3"
)
WEIGHTS = [
    Weights(
        "face-finder",
        f"{YUNET}/yunet_n_dynamic.onnx",
        "104ee26c71d5c270ce79a6b3dced91c91013260d29a6bf18f9296c5b8c4c2b12",
    ),
    Weights(
        "face-embedder",
        f"{MOBILEFACE}-symbol.json",
        "bb1ecf5c7cea147070bff6b3917996297082e5ad3482dd1ce247603b1926727d",
    ),
    Weights(
        "face-embedder",
        f"{MOBILEFACE}-0000.params",
        "452de400b2c9707613d41afdd2b56fe956113d8958dcfa1e4d2b0acc5dd13369",
    ),
]
PIPELINE = "faces"


def write_repository(repository: Path, host: str = HOST) -> Path:
    """Raises OSError, naming the file, unless each arrives whole."""
    examples = CHECKOUT / "examples"
    shutil.copytree(examples / "face-matching", repository, dirs_exist_ok=True)
    for model, path, sha256 in WEIGHTS:
        file, address = repository / model / Path(path).name, f"{host}/{path}"
        if file.exists() and hashlib.sha256(file.read_bytes()).hexdigest() == sha256:
            continue
        try:
            with urllib.request.urlopen(address, timeout=60) as reply:
                content = reply.read()
        except OSError as error:
            raise OSError(f"cannot fetch {address} as {file}: {error}") from None
        if hashlib.sha256(content).hexdigest() != sha256:
            raise OSError(f"{address} has the wrong checksum")
        file.write_bytes(content)
    return repository


def write_samples(folder: Path) -> list[Path]:
    """An astronaut; and her picture mirrored, tilted and in grey, beside a photographer's."""
    data = importlib.resources.files("skimage") / "data"
    astronaut = PIL.Image.open(str(data / "astronaut.png"))
    both = PIL.Image.new("L", (1024, 512))
    both.paste(PIL.Image.open(str(data / "camera.png")))
    both.paste(PIL.ImageOps.mirror(astronaut).rotate(-15, PIL.Image.Resampling.BICUBIC), (512, 0))
    astronaut.save(folder / "known.png")
    both.save(folder / "others.png")
    return [folder / "known.png", folder / "others.png"]


def match(
    client: inferry.Client, known: Path, others: Path
) -> list[tuple[float, inferry.Detection]]:
    """Each face of `others`, after its cosine with the surest face of `known`. Nearest first."""
    wanted = client.detect(PIPELINE, known, top_k=1)
    if not wanted:
        raise ValueError(f"{known} shows no face")
    faces = client.detect(PIPELINE, others)
    scored = [(float(np.dot(wanted[0].embedding, face.embedding)), face) for face in faces]
    return sorted(scored, key=lambda pair: -pair[0])


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("known", nargs="?", type=os.path.abspath, help="a picture of one person")
    parser.add_argument("others", nargs="?", type=os.path.abspath, help="a picture to search")
    arguments = parser.parse_args(words)
    if arguments.known and not arguments.others:
        parser.error("give two pictures, as FILE and OTHER, or none")
    os.chdir(CHECKOUT)
    walkthrough.announce("Fetching YuNet (Apache-2.0) and MobileFace (MIT) from their makers")
    try:
        repository = write_repository(EXAMPLES_FOLDER / "face-matching")
        given = [Path(path) for path in (arguments.known, arguments.others) if path]
        known, others = given or write_samples(EXAMPLES_FOLDER)
        with (
            walkthrough.serving([], EXAMPLES_FOLDER, f"--model-repository={repository}") as (
                address,
                _,
            ),
            inferry.Client(address) as client,
        ):
            walkthrough.announce(f"Comparing the face in {known.name} with those in {others.name}")
            matches = match(client, known, others)
            for cosine, face in matches:
                print(f"cosine {cosine:5.2f}  at {tuple(round(side) for side in face.box)}")
            if not matches:
                print(f"{others} shows no face")
            walkthrough.inferry(
                "detect",
                PIPELINE,
                others,
                f"--server={address}",
                "--draw",
                EXAMPLES_FOLDER / "drawn",
            )
    except (OSError, ValueError, inferry.InferryError) as error:
        sys.exit(str(error))
