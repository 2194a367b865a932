"""Finds topics among sentence embeddings, and shows each by its telling words and by examples.

The texts are the lines of a file that you name, or else docstrings of Python's standard library. They are
embedded with all-MiniLM-L6-v2 (Reimers and Gurevych, Apache 2.0), which is downloaded on first use.
"""

import argparse
import ast
import sysconfig
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

import dbcluster

MODEL = "Xenova/all-MiniLM-L6-v2"
MODULES = ("email/*.py", "logging/*.py", "asyncio/*.py", "turtle.py", "_pydecimal.py", "tarfile.py")
FEWEST_WORDS, MOST_TOKENS = 8, 64
RECIPE = Path(__file__).parent.parent / "sql" / "name_topics.sql"


def docstrings() -> list[str]:
    """The first paragraph of each."""
    library, texts = Path(sysconfig.get_path("stdlib")), set()
    for file in (file for pattern in MODULES for file in library.glob(pattern)):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                words = (ast.get_docstring(node) or "").split("\n\n")[0].split()
                if len(words) >= FEWEST_WORDS:
                    texts.add(" ".join(words))
    return sorted(texts)


def embed(texts: list[str]) -> np.ndarray:
    """The mean of each text's token vectors."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer, Truncation

    tokenizer = Tokenizer.from_pretrained(MODEL).compile()
    model = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    vectors = []
    for text in texts:
        ids = np.array([tokenizer.encode(text, padding=None, truncation=Truncation(MOST_TOKENS)).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vectors.append(model.run(None, inputs)[0][0].mean(axis=0))
    return np.array(vectors)


def find_topics(con: duckdb.DuckDBPyConnection, texts: list[str], vectors: np.ndarray) -> list[tuple]:
    """Each topic's words, size and three examples."""
    con.register("texts", pa.table({"text": texts, "embedding": list(vectors)}))
    (macro,) = (each for each in con.extract_statements(RECIPE.read_text("utf-8")) if "MACRO" in each.query)
    con.execute(macro)
    con.execute("CREATE TEMP TABLE topics AS FROM birch_cluster('texts', metric := 'cosine')")
    return con.execute("""
        SELECT topic, size, list(text ORDER BY example_rank)
        FROM topic_names('topics')
        JOIN cluster_examples('topics', n := 3, metric := 'cosine') USING (cluster_id)
        GROUP BY cluster_id, topic, size ORDER BY size DESC
    """).fetchall()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a text file with one text a line")
    file = parser.parse_args().file
    texts = (
        [line for line in file.read_text("utf-8-sig").splitlines() if line.strip()] if file else docstrings()
    )
    with dbcluster.connect() as con:
        for topic, size, examples in find_topics(con, texts, embed(texts)):
            print(f"{topic} ({size} texts)", *(f"    {text[:100]}" for text in examples), sep="\n")
