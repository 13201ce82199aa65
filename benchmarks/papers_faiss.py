"""Our LSH and ITQ against FAISS's, by mAP on one split, over several seeds: python -m benchmarks.papers_faiss DATA"""

import sys
from pathlib import Path

import faiss
import numpy as np

from benchmarks.timing import print_table
from hashlens import Query
from hashlens.evaluation.bbshr_study import DATASETS, STANDARD_SPLIT
from hashlens.evaluation.datasets import load_dataset
from hashlens.evaluation.ranking_metrics import evaluate_codes
from hashlens.hashers import ITQ, LSH

CODE_LENGTHS = (32, 64)


def fit_faiss_lsh(X, n_bits, seed):
    index = faiss.IndexLSH(X.shape[1], n_bits, True, True)  # a random rotation, thresholded at the medians
    index.rrot.init(seed)
    index.train(X[:20_000])
    return index.sa_encode


def fit_faiss_itq(X, n_bits, seed):
    index = faiss.index_factory(X.shape[1], f"ITQ{n_bits},LSH")
    faiss.downcast_VectorTransform(index.chain.at(0)).itq.seed = seed
    index.train(X)
    return index.sa_encode


def compute_map(encode, split, n_bits):
    (row,) = evaluate_codes(Query(encode(split.queries)), encode(split.X), n_bits, split)
    return row["map"]


def iterate_rows(data_directory):
    for name in DATASETS:
        split = STANDARD_SPLIT(load_dataset(name, data_directory), 0)
        for n_bits in CODE_LENGTHS:
            row = [f"{name}, {n_bits} bits"]
            for cls, peer, seeds in (LSH, fit_faiss_lsh, range(8)), (ITQ, fit_faiss_itq, range(2)):
                pairs = ((cls(n_bits, random_state=s).fit(split.X).transform, peer(split.X, n_bits, s)) for s in seeds)
                our_map, faiss_map = np.mean(
                    [[compute_map(encode, split, n_bits) for encode in pair] for pair in pairs], axis=0
                )
                row += [f"{our_map:.3f}", f"{faiss_map:.3f}", f"{our_map - faiss_map:+.3f}"]
            yield row


if __name__ == "__main__":
    print_table(["mAP", "LSH", "FAISS", "difference", "ITQ", "FAISS", "difference"], iterate_rows(Path(sys.argv[1])))
