"""ONNX Runtime in process, from texts to unit vectors, and the search for its best setting."""

import functools
import queue
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from tests.bench.serving.harness import CORES

MAX_TOKENS = 256


class Batching(NamedTuple):
    texts: int | None = None  # The most in a batch.
    tokens: int | None = None  # The same, with the padding.
    is_sorted: bool = True

    def __str__(self):
        limit = f"{self.texts}" if self.texts else f"{self.tokens} tokens"
        return f"{'sorted' if self.is_sorted else 'FIFO'} batches of {limit}"

    def split(self, lengths):
        """Lists of places. Sorting puts the longest first, so that the cores end together."""
        places = range(len(lengths))
        batches = []
        for place in sorted(places, key=lambda p: -lengths[p]) if self.is_sorted else places:
            if batches and self._allows([lengths[p] for p in [*batches[-1], place]]):
                batches[-1].append(place)
            else:
                batches.append([place])
        return batches

    def _allows(self, lengths):
        if self.texts:
            return len(lengths) <= self.texts
        return len(lengths) * max(lengths) <= self.tokens


# Sessions, the threads of each, and the threads that call them.
LAYOUTS = {
    "a session a core": (CORES, 1, CORES),
    "a caller a core": (1, 1, CORES),
    "one threaded session": (1, CORES, 1),
}
BATCHINGS = [
    *(Batching(texts=count) for count in (1, 4, 16)),
    *(Batching(tokens=count) for count in (128, 256, 512)),
]


class Setting(NamedTuple):
    graph: str  # "plain" is the export, and "fused" what the transformer optimizer makes of it.
    layout: str
    batching: Batching

    def __str__(self):
        return ", ".join(map(str, self))


CHOICES = {"graph": ["fused", "plain"], "batching": BATCHINGS, "layout": list(LAYOUTS)}
FIRST_GUESS = Setting("fused", "a caller a core", Batching(tokens=256))
LIKE_TEI = Setting("plain", "one threaded session", Batching(texts=8, is_sorted=False))


def search(seconds_of):
    """The settings that were tried, best first.

    Changes one field at a time, until no such change helps.
    """
    times = {FIRST_GUESS: seconds_of(FIRST_GUESS)}
    start = None
    while start != min(times, key=times.get):
        start = min(times, key=times.get)
        for field, values in CHOICES.items():
            best = min(times, key=times.get)
            for setting in (best._replace(**{field: value}) for value in values):
                if setting not in times:
                    times[setting] = seconds_of(setting)
    return sorted(times, key=times.get)


def load_tokenizer(folder):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    return tokenizer


def fuse(source, target):
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(str(source), "bert", opt_level=0).save_model_to_file(str(target))


class Encoder:
    """`graphs` has a file for each graph that a setting names."""

    def __init__(self, graphs, tokenizer):
        onnxruntime.disable_telemetry_events()
        self._graphs = graphs
        self._tokenizer = tokenizer
        self._session = functools.cache(self._open)

    def _open(self, graph, threads, index):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        path = str(self._graphs[graph])
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._run(session, [[0] * MAX_TOKENS])
        return session

    def prepare(self, setting):
        """A function from texts to their vectors."""
        count, threads, callers = LAYOUTS[setting.layout]
        sessions = [self._session(setting.graph, threads, i % count) for i in range(callers)]
        return functools.partial(self._embed, sessions, setting.batching)

    def prepare_lone(self, graph, threads):
        """A function from one text to its vector, with nothing spent on batching."""
        session = self._session(graph, threads, 0)
        return lambda text: self._run(session, [self._tokenizer.encode(text).ids])

    def _embed(self, sessions, batching, texts):
        rows = [encoding.ids for encoding in self._tokenizer.encode_batch_fast(texts)]
        waiting = queue.SimpleQueue()
        for batch in [*batching.split([len(row) for row in rows]), *[None] * len(sessions)]:
            waiting.put(batch)
        vectors = [None] * len(texts)

        def work(session):
            while batch := waiting.get():
                answers = self._run(session, [rows[place] for place in batch])
                for place, vector in zip(batch, answers, strict=True):
                    vectors[place] = vector

        with ThreadPoolExecutor(len(sessions)) as pool:
            list(pool.map(work, sessions))
        return np.array(vectors)

    @staticmethod
    def _run(session, rows):
        ids, mask, types = np.zeros((3, len(rows), max(map(len, rows))), np.int64)
        for index, row in enumerate(rows):
            ids[index, : len(row)], mask[index, : len(row)] = row, 1
        known = {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
        [states] = session.run(None, {i.name: known[i.name] for i in session.get_inputs()})
        sums = (mask[:, None].astype(np.float32) @ states)[:, 0]
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)
