"""Exports an encoder to ONNX. Runs in build/torch.

export.py FOLDER MODEL.onnx
"""

import sys

import torch
from transformers import AutoModel


class States(torch.nn.Module):
    def __init__(self, folder):
        super().__init__()
        self.encoder = AutoModel.from_pretrained(folder, attn_implementation="eager")

    def forward(self, input_ids, attention_mask):
        return self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def main(folder, target):
    ids = torch.full((2, 9), 100)
    mask = torch.ones_like(ids)
    mask[1, 5:] = 0
    inputs = ["input_ids", "attention_mask"]
    # The transformer optimizer's patterns were written for the older exporter.
    torch.onnx.export(
        States(folder).eval(),
        (ids, mask),
        target,
        input_names=inputs,
        output_names=["states"],
        dynamic_axes={name: {0: "batch", 1: "tokens"} for name in [*inputs, "states"]},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
