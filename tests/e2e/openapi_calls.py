"""Calls a server through the client that openapi-python-client made. Prints the answers."""

import base64
import io
import json
import sys
from pathlib import Path


def main(folder, address, picture):
    sys.path.insert(0, folder)
    from generated import Client, models, types
    from generated.api.default import classify, detect_at_version, openai_embeddings, predict

    client, file = Client(f"http://{address}"), Path(picture).read_bytes()
    upload = types.File(io.BytesIO(file), "a.png", "image/png")
    form = models.DetectAtVersionFilesBody(images=[upload], top_k=2)
    pictures = models.ClassifyJsonBody(images=[base64.b64encode(file).decode()])
    x = {"dtype": "F32", "shape": [1, 4], "float_values": [1, 2, 3, 4]}
    tensors = models.PredictJsonBody.from_dict({"inputs": [x]})
    answers = [
        detect_at_version.sync("detector", "1", client=client, body=form),
        classify.sync("classifier", client=client, body=pictures),
        predict.sync("affine", client=client, body=tensors),
        openai_embeddings.sync(client=client, body=models.OpenaiEmbeddingsBody(input_="a text")),
        classify.sync("unknown", client=client, body=pictures),
    ]
    print(json.dumps([[type(answer).__name__, answer.to_dict()] for answer in answers]))


if __name__ == "__main__":
    main(*sys.argv[1:])
