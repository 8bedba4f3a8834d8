"""Small tokenizers with every part that Inferry reads, trained by the `tokenizers` package."""

import functools
import io

import sentencepiece
from tokenizers import AddedToken, Regex, Tokenizer, models, processors, trainers
from tokenizers import normalizers as n
from tokenizers import pre_tokenizers as p

from tests.text.strings import seeded_strings

SPECIALS = ["<s>", "<pad>", "</s>", "<unk>"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
CORPUS = seeded_strings(600, seed=1)


@functools.cache
def character_map():
    """SentencePiece's usual table, which XLM-R has too."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a b c"]),
        model_writer=model,
        model_type="char",
        vocab_size=7,
        minloglevel=2,
    )
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    return n.Precompiled(
        ModelProto.FromString(model.getvalue()).normalizer_spec.precompiled_charsmap
    )


def _word_piece():
    return models.WordPiece(unk_token="<unk>"), trainers.WordPieceTrainer, {"limit_alphabet": 900}


def _byte_level():
    return models.BPE(), trainers.BpeTrainer, {"initial_alphabet": p.ByteLevel.alphabet()}


def _pairs(**options):
    affixes = {k: v for k, v in options.items() if k.endswith("fix")}
    return (
        models.BPE(unk_token="<unk>", **options),
        trainers.BpeTrainer,
        {"limit_alphabet": 600, **affixes},
    )


def _unigram():
    return models.Unigram(), trainers.UnigramTrainer, {"unk_token": "<unk>", "vocab_size": 3000}


AS_BERT = processors.BertProcessing(("</s>", 2), ("<s>", 0))
AS_ROBERTA = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
TEMPLATE = processors.TemplateProcessing(
    "<s> $A </s>", "<s> $A </s> </s>:1 $B:1", [("<s>", 0), ("</s>", 2)]
)
WORD_PATTERN = Regex(r"(?i:'s|'t)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| +(?! )")

# Each gives a model with its trainer, normalizers, pre-tokenizers and a post-processor.
RECIPES = {
    "bert": lambda: (_word_piece(), [n.BertNormalizer()], [p.BertPreTokenizer()], AS_BERT),
    "bert-cased": lambda: (
        _word_piece(),
        [n.BertNormalizer(lowercase=False, handle_chinese_chars=False)],
        [p.BertPreTokenizer()],
        TEMPLATE,
    ),
    "mpnet": lambda: (_word_piece(), [n.BertNormalizer()], [p.BertPreTokenizer()], AS_ROBERTA),
    "roberta": lambda: (_byte_level(), [], [p.ByteLevel(add_prefix_space=False)], AS_ROBERTA),
    "modernbert": lambda: (
        _byte_level(),
        [n.NFC()],
        [p.ByteLevel(add_prefix_space=False)],
        TEMPLATE,
    ),
    "prefix-space": lambda: (
        _byte_level(),
        [n.NFKC()],
        [p.ByteLevel()],
        processors.Sequence([processors.ByteLevel(), TEMPLATE]),
    ),
    "xlm-r": lambda: (
        _unigram(),
        [character_map()],
        [p.WhitespaceSplit(), p.Metaspace()],
        TEMPLATE,
    ),
    "xlm-r-later": lambda: (
        _unigram(),
        [character_map(), n.Strip(left=False), n.Replace(Regex(" {2,}"), " ")],
        [p.Metaspace()],
        TEMPLATE,
    ),
    "albert": lambda: (
        _unigram(),
        [n.Replace("``", '"'), n.NFKD(), n.StripAccents(), n.Lowercase()],
        [p.Metaspace(prepend_scheme="first", split=False), p.Digits()],
        AS_BERT,
    ),
    "suffixes": lambda: (
        _pairs(end_of_word_suffix="</w>"),
        [n.NFD(), n.Strip()],
        [p.Whitespace(), p.Digits(individual_digits=True)],
        TEMPLATE,
    ),
    "prefixes": lambda: (
        _pairs(continuing_subword_prefix="##", fuse_unk=True),
        [],
        [p.Split(" ", "merged_with_previous"), p.Punctuation("contiguous")],
        TEMPLATE,
    ),
    "byte-fallback": lambda: (
        _pairs(byte_fallback=True, ignore_merges=True),
        [n.Prepend("_"), n.Replace(" ", "_")],
        [p.Split("_", "merged_with_next")],
        TEMPLATE,
    ),
    "patterns": lambda: (
        _byte_level(),
        [],
        [
            p.Split(WORD_PATTERN, "removed", invert=True),
            p.ByteLevel(add_prefix_space=False, use_regex=False),
        ],
        AS_BERT,
    ),
}


@functools.cache
def trained(name):
    (model, trainer, options), normalizers, pre_tokenizers, processor = RECIPES[name]()
    made = Tokenizer(model)
    made.normalizer = n.Sequence(normalizers)
    made.pre_tokenizer = p.Sequence(pre_tokenizers)
    made.post_processor = processor
    specials = SPECIALS + (BYTES if name == "byte-fallback" else [])
    made.train_from_iterator(
        CORPUS,
        trainer(special_tokens=specials, show_progress=False, **{"vocab_size": 2500, **options}),
    )
    made.add_special_tokens([AddedToken("<mask>", lstrip=True), AddedToken("[SEP]", rstrip=True)])
    made.add_tokens([AddedToken("Fjordline"), AddedToken("the", single_word=True)])
    return made
