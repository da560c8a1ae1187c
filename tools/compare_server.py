"""The rows of ./dev compare for llama-server with busy slots, on Keel and on its own CPU backend."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from random import Random

from tools.ggufs import gguf
from tools.llama_server import Server, serve
from tools.turns import Figures, in_turns, report

SLOTS = (4, 16)
CONTEXT_OF_A_SLOT = 512
TOPICS = (
    "the tides", "bread", "a compiler", "volcanoes", "chess", "the printing press", "bees", "a bicycle",
    "glaciers", "the violin", "vaccines", "a lighthouse", "coffee", "the moon", "railways", "paper",
)  # fmt: skip
QUESTIONS = (
    "Tell me about {}.",
    "My neighbour's daughter is ten, and asks about everything. Today it was {}. What are the three things that she "
    "should know first, and why do they matter?",
)
Requests = list[tuple[list[int], int]]


def make_requests(server: Server, slots: int, turn: int) -> Requests:
    """Two for each slot, of unequal lengths, so that prompts join batches of generated tokens as they do in service.

    Each turn has others, since a server seldom sees the same graphs in the same order again.
    """
    random = Random(turn)
    requests = []
    for number in range(2 * slots):
        question = QUESTIONS[number % 2].format(" and ".join(random.sample(TOPICS, random.randint(1, 3))))
        text = server.ask("/apply-template", {"messages": [{"role": "user", "content": question}]})["prompt"]
        requests.append((server.ask("/tokenize", {"content": text})["tokens"], random.randint(32, 64)))
    return requests


def timed(server: Server, coming: Iterator[Requests], slots: int, answers: list[list[int]]) -> Figures:
    requests = next(coming)
    start = time.perf_counter()
    answers[:] = server.answer_all(requests, slots)
    return {"speed": sum(map(len, answers)) / (time.perf_counter() - start)}


def busy(device: str, rounds: int, counts: Sequence[int] = SLOTS) -> None:
    model = gguf("smollm2", "Q4_0")
    for slots in counts:
        words = ["-np", slots, "-c", slots * CONTEXT_OF_A_SLOT]
        with serve(model, *words, env={"KEEL_DEVICE": device}) as ours, serve(model, *words, with_keel=False) as theirs:
            batches = [make_requests(theirs, slots, turn) for turn in range(1 + rounds)]
            own: list[list[int]] = []
            other: list[list[int]] = []
            turns = in_turns(
                partial(timed, ours, iter(batches), slots, own),
                partial(timed, theirs, iter(batches), slots, other),
                rounds,
            )
            gaps = [theirs.gap(prompt, *pair) for (prompt, _), *pair in zip(batches[-1], own, other, strict=True)]
        report(f"llama-server Q4_0, {slots} slots", turns, "speed", "tokens/s", "its CPU")
        same = sum(first == second for first, second in zip(own, other, strict=True))
        print(f"  {same} of {len(gaps)} answers are the same. The others part at logits within {max(gaps):.2f}")
