"""What the text tests load and ask. record_expected.py asks the models' own libraries."""

import functools
import gzip
import json
import string
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, processors

from tests.hub.cases import seeded_tensor

EXPECTED = Path(__file__).parent / "expected"

STORY = (
    "The night ferry left Bergen at ten and Ingrid Solheim stood on deck to watch the lights of "
    "the harbour go out one by one while the crew of Fjordline counted cars below "
)
TEXTS = [
    "A cat sleeps on the warm stove.",
    "",
    "Ingrid Solheim flew from Bergen to New York for the United Nations.",
    "  Crème brûlée, 東京タワー and Привет! 🙂\n",
    "typed [SEP] and <pad> and <mask> tokens",
    "What a dull, overlong film.",
    STORY * 3,
    STORY * 20,
]
# Where a space is a token of its own, transformers takes it for a word. Here none is.
PLAIN_TEXTS = ["ingrid solheim watched the harbours lights go by", STORY.lower().strip()]
QUERY = "When does the ferry leave Bergen?"

WORDS = sorted(set(STORY.lower().split()))
LETTERS = string.ascii_lowercase + string.digits + string.punctuation


def word_pieces(specials):
    return [*specials, *LETTERS, *(f"##{letter}" for letter in LETTERS), *WORDS]


def _numbered(pieces):
    return {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}


def _word_piece(specials, processor):
    vocabulary = _numbered(word_pieces(specials))
    made = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    made.normalizer = normalizers.BertNormalizer()
    made.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    made.post_processor = processor
    return made


def _byte_pairs(specials, processor):
    words = [f"Ġ{word}" for word in WORDS]
    merges = list(dict.fromkeys((w[:i], w[i]) for w in words for i in range(1, len(w))))
    pieces = [*specials, *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    made = Tokenizer(models.BPE(_numbered(pieces), merges))
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    made.post_processor = processor
    return made


def _unigram(specials, processor):
    pieces = [*specials, "▁", *LETTERS, *(f"▁{word}" for word in WORDS)]
    made = Tokenizer(models.Unigram([(p, -1 - i % 7 / 4) for i, p in enumerate(pieces)], 3))
    made.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    made.post_processor = processor
    return made


BERT_SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
ROBERTA_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]


@functools.cache
def tokenizer_of(family):
    as_bert = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    as_roberta = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    build, specials, processor = {
        "bert": (_word_piece, BERT_SPECIALS, as_bert),
        "distilbert": (_word_piece, BERT_SPECIALS, as_bert),
        "mpnet": (_word_piece, [*ROBERTA_SPECIALS, "[UNK]"], as_roberta),
        "roberta": (_byte_pairs, ROBERTA_SPECIALS, as_roberta),
        "xlm-roberta": (_unigram, ROBERTA_SPECIALS, as_roberta),
        "modernbert": (_byte_pairs, BERT_SPECIALS, as_bert),
    }[family]
    made = build(specials, processor)
    made.add_special_tokens(
        [AddedToken(t, lstrip=t == "<mask>", normalized=False) for t in specials]
    )
    return made


SIZES = {
    "vocab_size": 400,
    "hidden_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "intermediate_size": 40,
    "max_position_embeddings": 202,
}
FAMILIES = {
    "bert": ("Bert", SIZES),
    "distilbert": (
        "DistilBert",
        {
            "vocab_size": 400,
            "dim": 24,
            "n_layers": 2,
            "n_heads": 3,
            "hidden_dim": 40,
            "max_position_embeddings": 200,
        },
    ),
    "mpnet": ("MPNet", SIZES),
    "roberta": (
        "Roberta",
        {**SIZES, "type_vocab_size": 1, "pad_token_id": 1, "hidden_act": "gelu_new"},
    ),
    "xlm-roberta": ("XLMRoberta", {**SIZES, "type_vocab_size": 1, "pad_token_id": 1}),
    "modernbert": (
        "ModernBert",
        {
            **SIZES,
            "num_hidden_layers": 4,
            "local_attention": 16,
            "global_attn_every_n_layers": 2,
            "pad_token_id": 0,
            "bos_token_id": 2,
            "cls_token_id": 2,
            "eos_token_id": 3,
            "sep_token_id": 3,
        },
    ),
}


def labelled(*names):
    return {"id2label": dict(enumerate(names))}


MOODS = labelled("sad", "calm", "glad")
TAGS = labelled("O", "B-PER", "I-PER", "B-LOC", "I-LOC")
SCORE = labelled("LABEL_0")
MEAN = ("Pooling", {"word_embedding_dimension": 24, "pooling_mode_mean_tokens": True})
FIRST = ("Pooling", {"embedding_dimension": 24, "pooling_mode": "cls"})
UNIT = ("Normalize", None)
PROMPTS = {
    "prompts": {"query": "watch the ", "passage": "deck: "},
    "default_prompt_name": "passage",
}

# By name: the family, the architecture's ending, more of its config, and other files.
MODELS = {
    "embedder": (
        "bert",
        "Model",
        {},
        {"modules": [MEAN, UNIT], "sentence_bert_config": {"max_seq_length": 128}},
    ),
    "bert-prompted": (
        "bert",
        "Model",
        {},
        {
            "modules": [("Pooling", {**MEAN[1], "include_prompt": False})],
            "config_sentence_transformers": PROMPTS,
        },
    ),
    "bert-first-dense": (
        "bert",
        "Model",
        {},
        {
            "modules": [
                FIRST,
                ("Dense", {"in_features": 24, "out_features": 30}),
                UNIT,
                (
                    "Dense",
                    {
                        "in_features": 30,
                        "out_features": 7,
                        "bias": False,
                        "activation_function": "torch.nn.modules.linear.Identity",
                    },
                ),
                UNIT,
            ],
            "config_sentence_transformers": {"truncate_dim": 5},
        },
    ),
    "reranker": (
        "bert",
        "ForSequenceClassification",
        {**SCORE, "sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"},
        {},
    ),
    "tagger": ("bert", "ForTokenClassification", TAGS, {"vocab.txt": True}),
    "classifier": ("distilbert", "ForSequenceClassification", MOODS, {"vocab.txt": True}),
    "distilbert-bare": ("distilbert", "ForMaskedLM", {}, {}),
    "roberta-all-poolings": (
        "roberta",
        "Model",
        {},
        {
            "shards": 3,
            "sentence_bert_config": {"max_seq_length": 200, "do_lower_case": True},
            "modules": [
                (
                    "Pooling",
                    {
                        "embedding_dimension": 24,
                        "pooling_mode": [
                            "lasttoken",
                            "max",
                            "weightedmean",
                            "cls",
                            "mean_sqrt_len_tokens",
                        ],
                    },
                )
            ],
        },
    ),
    "roberta-multi-label": (
        "roberta",
        "ForSequenceClassification",
        {**MOODS, "problem_type": "multi_label_classification"},
        {},
    ),
    "xlmr-reranker": ("xlm-roberta", "ForSequenceClassification", SCORE, {}),
    "xlmr-tagger": ("xlm-roberta", "ForTokenClassification", TAGS, {}),
    "mpnet-mean": ("mpnet", "Model", {}, {"modules": [MEAN, UNIT]}),
    "mpnet-classifier": ("mpnet", "ForSequenceClassification", MOODS, {"vocab.txt": True}),
    "modernbert-mean": ("modernbert", "ForMaskedLM", {}, {}),
    "modernbert-first": (
        "modernbert",
        "Model",
        {"norm_bias": True, "attention_bias": True, "mlp_bias": True},
        {"modules": [FIRST]},
    ),
    "modernbert-classifier": (
        "modernbert",
        "ForSequenceClassification",
        {**MOODS, "classifier_pooling": "mean"},
        {},
    ),
    "modernbert-reranker": (
        "modernbert",
        "ForSequenceClassification",
        {**SCORE, "classifier_pooling": "cls"},
        {},
    ),
    "modernbert-tagger": ("modernbert", "ForTokenClassification", TAGS, {}),
}

PUBLIC_MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "intfloat/e5-small-v2",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "answerdotai/ModernBERT-base",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "dslim/bert-base-NER",
]


def config_of(name):
    family, ending, more, _ = MODELS[name]
    stem, sizes = FAMILIES[family]
    return {"model_type": family, "architectures": [stem + ending], **sizes, **more}


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


@functools.cache
def _recorded_shapes():
    return json.loads(gzip.decompress((EXPECTED / "weight_shapes.json.gz").read_bytes()))


def _write_weights(folder, shapes, shards):
    tensors = {name: seeded_tensor(name, shape) for name, shape in shapes.items()}
    if shards == 1:
        return save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    files = {name: f"model-{i % shards}.safetensors" for i, name in enumerate(tensors)}
    for file in set(files.values()):
        save_file(
            {n: t for n, t in tensors.items() if files[n] == file}, folder / file, {"format": "pt"}
        )
    return write_json(
        folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": files}
    )


def _write_modules(folder, modules):
    listed = []
    for index, (kind, config) in enumerate([("Transformer", None), *modules]):
        path = f"{index}_{kind}" if index else ""
        listed.append(
            {
                "idx": index,
                "name": str(index),
                "path": path,
                "type": f"sentence_transformers.models.{kind}",
            }
        )
        if config:
            write_json(folder / path / "config.json", config)
        if kind == "Dense":
            shapes = {"linear.weight": (config["out_features"], config["in_features"])}
            if config.get("bias", True):
                shapes["linear.bias"] = (config["out_features"],)
            _write_weights(folder / path, shapes, 1)
    write_json(folder / "modules.json", listed)


def _write_tokenizer(folder, family, is_plain):
    config = {"model_max_length": 200, "tokenizer_class": FAMILIES[family][0] + "Tokenizer"}
    if family == "modernbert":
        config |= {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "pad_token": "[PAD]",
            "model_input_names": ["input_ids", "attention_mask"],
        }
    write_json(folder / "tokenizer_config.json", config)
    if not is_plain:
        return tokenizer_of(family).save(str(folder / "tokenizer.json"))
    ids = tokenizer_of(family).get_vocab()
    return (folder / "vocab.txt").write_text("".join(f"{p}\n" for p in sorted(ids, key=ids.get)))


def write_model(name, folder, shapes=None):
    """Makes `folder`, with one of MODELS and its seeded weights, and returns it."""
    family, _, _, files = MODELS[name]
    write_json(folder / "config.json", config_of(name))
    _write_weights(folder, shapes or _recorded_shapes()[name], files.get("shards", 1))
    _write_tokenizer(folder, family, "vocab.txt" in files)
    if "modules" in files:
        _write_modules(folder, files["modules"])
    for stem in ("sentence_bert_config", "config_sentence_transformers"):
        if stem in files:
            write_json(folder / f"{stem}.json", files[stem])
    return folder


@functools.cache
def expected(name):
    """What its own library gave, for one of MODELS or PUBLIC_MODELS. By task:

    embed: a row for each of TEXTS; embed_query: the same under the prompt "query";
    rerank: a score for QUERY with each of TEXTS; classify: by text and class id;
    entities: for each of its `texts`, rows of type, start, end and probability.
    """
    file = "seeded.json.gz" if name in MODELS else "public.json.gz"
    record = json.loads(gzip.decompress((EXPECTED / file).read_bytes()))[name]
    return {k: v if k in ("entities", "texts") else np.array(v) for k, v in record.items()}
