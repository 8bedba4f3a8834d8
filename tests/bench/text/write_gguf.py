"""Writes a BERT with mean pooling as an f32 GGUF file. Runs in the peers' own environment.

write_gguf.py FOLDER MODEL.gguf
"""

import json
import sys
from pathlib import Path

import gguf
from safetensors.numpy import load_file

SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


def spelled(piece):
    """llama.cpp marks the pieces that start a word, where WordPiece marks the others."""
    if piece.startswith("[") and piece.endswith("]"):
        return piece
    return piece[2:] if piece.startswith("##") else "▁" + piece


def add_vocabulary(writer, folder):
    ids = json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"]
    pieces = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("bert")
    writer.add_token_list([spelled(piece) for piece in pieces])
    writer.add_token_types(
        [gguf.TokenType.CONTROL if p in SPECIALS else gguf.TokenType.NORMAL for p in pieces]
    )
    for kind, piece in zip(["pad", "unk", "bos", "sep", "mask"], SPECIALS, strict=True):
        getattr(writer, f"add_{kind}_token_id")(ids[piece])


def main(folder, target):
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "bert")
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_token_type_count(config["type_vocab_size"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    add_vocabulary(writer, folder)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        if not name.startswith(("pooler.", "embeddings.position_ids")):
            writer.add_tensor(names.get_name(name, (".weight", ".bias")), tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
