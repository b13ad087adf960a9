"""Measure the token estimate against real tokenizers, or fit its table again.

    pip install tiktoken numpy && pip install --no-deps dashscope==2.0.2 llama-models
    python -m bench.token_estimate [--fit]

Those two packages are where Alibaba and Meta publish their vocabularies. The texts need `apt-get`.
"""

import argparse
import base64
import itertools
import statistics
import time
import timeit
from collections import Counter
from importlib.metadata import distribution

import numpy as np
import tiktoken

from bench.token_corpus import FITTING, HELD_OUT, generated, samples
from gateway.conversation.text_tokens import KINDS, SCRIPTS, estimate_text, neighbour_pairs, scripts

# How both tokenizers split text before merging. They differ in the digits that one token may hold.
SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,%d}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
ROUNDS = 400
PAIRS = 256
HOLD = 1  # keeps the costs of rare pairs still


def tokenizer(package: str, file: str, digits: int) -> tiktoken.Encoding:
    lines = distribution(package).locate_file(file).read_text().splitlines()
    ranks = {base64.b64decode(token): int(rank) for token, rank in map(str.split, lines)}
    return tiktoken.Encoding(package, pat_str=SPLIT % digits, mergeable_ranks=ranks, special_tokens={})


def fit(reference: tiktoken.Encoding) -> list[float]:
    """The cost of each pair, then of each script.

    A pair's starts as how often a token starts there, and is then corrected for what that gets wrong.
    """
    texts = [text for source in FITTING for text in samples(source)]
    texts += [text for _, group in generated(seed=1) for text in group]
    seen, starts, rows, truths = Counter(), Counter(), [], []
    for text in texts:
        tokens = reference.decode_tokens_bytes(reference.encode_ordinary(text))
        pairs = Counter(neighbour_pairs(text.encode()))
        seen += pairs
        starts.update(pair_of(before[-1], after[0]) for before, after in itertools.pairwise(tokens))
        written = Counter(scripts(text.encode()))
        rows.append([pairs[n] for n in range(PAIRS)] + [written[n] for n in range(len(SCRIPTS))])
        truths.append(len(tokens))

    counts = np.array(rows, float)
    costs = np.array([(starts[pair] + 1) / (seen[pair] + 1) for pair in range(PAIRS)] + [1] * len(SCRIPTS))
    given = HOLD + (1 / np.array(truths)) @ counts
    for _ in range(ROUNDS):
        # Scale each cost by truth over estimate in the texts that use it.
        costs *= (HOLD + (1 / (counts @ costs)) @ counts) / given
    return list(costs)


def pair_of(first: int, second: int) -> int:
    return neighbour_pairs(bytes([first, second]))[-1]


def print_table(costs: list[float]) -> None:
    # Nothing is free, or a long run of one character would count as no tokens at all.
    hundredths = [min(max(round(100 * cost), 1), 255) for cost in costs]
    for row, kind in enumerate(KINDS):
        print("   ", *(f"{cost:3}," for cost in hundredths[16 * row : 16 * row + 16]), f" # {kind}")
    print("SCRIPT_COSTS =", hundredths[PAIRS:])


def print_errors(reference: tiktoken.Encoding, other: tiktoken.Encoding) -> None:
    groups = [(s.kind, s.package + ", compact" * s.compact, samples(s)) for s in HELD_OUT]
    groups += [(kind, "generated", texts) for kind, texts in generated(seed=2)]
    print("| Text | Source | Samples | Error | Samples within 15% | Worst sample | Error, Llama 3 |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for kind, origin, texts in groups:
        estimates = [estimate_text(text) for text in texts]
        truths = [len(reference.encode_ordinary(text)) for text in texts]
        errors = [estimate / truth - 1 for estimate, truth in zip(estimates, truths, strict=True)]
        close = statistics.mean(abs(error) <= 0.15 for error in errors)
        other_truth = sum(len(other.encode_ordinary(text)) for text in texts)
        print(
            f"| {kind} | {origin} | {len(texts)} | {sum(estimates) / sum(truths) - 1:+.0%} | {close:.0%} "
            f"| {max(errors, key=abs):+.0%} | {sum(estimates) / other_truth - 1:+.0%} |"
        )


def print_speed() -> None:
    text = "".join(text for source in HELD_OUT if source.kind == "Code" for text in samples(source))
    for size in (250_000, 32 * 2**20):
        sized = (text * (1 + size // len(text)))[:size]
        runs = timeit.Timer(lambda sized=sized: estimate_text(sized), timer=time.process_time).repeat(5, 1)
        print(f"{size:,} characters of code: {1000 * min(runs):.2f} ms of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fit", action="store_true", help="print new PAIR_COSTS and SCRIPT_COSTS")
    refit = parser.parse_args().fit
    qwen = tokenizer("dashscope", "dashscope/resources/qwen.tiktoken", digits=1)
    if refit:
        print_table(fit(qwen))
    else:
        print_errors(qwen, tokenizer("llama-models", "llama_models/llama3/tokenizer.model", digits=3))
        print_speed()


if __name__ == "__main__":
    main()
