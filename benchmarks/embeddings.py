"""`metric := 'cosine'` on sentence embeddings of docstrings, whose topic is the package they come from."""

import argparse
import ast
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.preprocessing import normalize
from tokenizers import Tokenizer, Truncation

from benchmarks.scoring import ari, as_vectors, cluster, count, print_table, scores
from dbcluster.arrays import Floats, Ints

MODEL = "Xenova/all-MiniLM-L6-v2"
TOPICS = (
    "email",
    "matplotlib.axes",
    "scipy.stats",
    "asyncio",
    "scipy.signal",
    "tkinter",
    "sklearn.metrics",
    "logging",
)
TEXTS_PER_TOPIC = 250
FEWEST_WORDS, MOST_TOKENS = 12, 64


def docstrings(package: str) -> list[str]:
    """A seeded sample of the package's distinct docstrings, each up to its first section heading."""
    texts = set()
    for file in Path(find_spec(package).origin).parent.rglob("*.py"):
        if file.parent.name != "tests":
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                    words = (ast.get_docstring(node) or "").split("Parameters\n")[0].split()
                    if len(words) >= FEWEST_WORDS:
                        texts.add(" ".join(words))
    return np.random.default_rng(0).permutation(sorted(texts))[:TEXTS_PER_TOPIC].tolist()


def embed(texts: list[str]) -> Floats:
    """The mean of each text's token vectors. Their lengths are left as they are."""
    tokenizer = Tokenizer.from_pretrained(MODEL).compile()
    model = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    vectors = []
    for text in texts:
        ids = np.array([tokenizer.encode(text, padding=None, truncation=Truncation(MOST_TOKENS)).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vectors.append(model.run(None, inputs)[0][0].mean(axis=0))
    return np.array(vectors)


def report(vectors: Floats, truth: Ints) -> None:
    def rows() -> Iterator[list]:
        for topics in 3, 5, len(TOPICS):
            some, known = vectors[truth < topics], truth[truth < topics]
            table, unit = as_vectors(some), normalize(some)
            yield [
                topics,
                len(some),
                scores(table, known, metric="cosine"),
                count(cluster(table, metric="cosine")),
                scores(table, known, metric="cosine", method="kmeans"),
                ari(known, KMeans(topics, n_init=10, random_state=0).fit_predict(unit)),
                ari(
                    known,
                    HDBSCAN(min_cluster_size=len(some) // 100 + 5, min_samples=5, copy=True).fit_predict(
                        unit
                    ),
                ),
            ]

    header = [
        "Topics",
        "Texts",
        "`'chameleon'`",
        "Found",
        "`'kmeans'`",
        "scikit-learn KMeans",
        "scikit-learn HDBSCAN (auto)",
    ]
    print_table("Sentence embeddings", header, rows())


def corpus() -> tuple[Floats, Ints]:
    texts = [docstrings(package) for package in TOPICS]
    truth = np.repeat(np.arange(len(texts)), [len(each) for each in texts])
    return embed([text for each in texts for text in each]), truth


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    report(*corpus())
