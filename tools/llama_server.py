"""Starts stock llama-server on loopback, and talks to it."""

import contextlib
import http.client
import json
import math
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

from tools import llama

HOST = "127.0.0.1"
# A first request may build all of a model's OpenCL programs.
PATIENCE_SECONDS = 600
GREEDY = {"temperature": 0, "ignore_eos": True, "return_tokens": True, "cache_prompt": False}


@dataclass
class Server:
    port: int
    log_file: Path
    last_log: str | None = None

    def log(self) -> str:
        return self.last_log or self.log_file.read_text(errors="backslashreplace")

    @contextlib.contextmanager
    def open(self, path: str, body: Mapping[str, Any] | None = None) -> Iterator[http.client.HTTPResponse]:
        """To leave it early cancels the request."""
        with contextlib.closing(http.client.HTTPConnection(HOST, self.port, timeout=PATIENCE_SECONDS)) as connection:
            connection.request("GET" if body is None else "POST", path, None if body is None else json.dumps(body))
            with connection.getresponse() as response:
                if response.status != HTTPStatus.OK:
                    raise llama.LlamaError(f"llama-server answered {path} with {response.status}: {response.read()!r}")
                yield response

    def ask(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        with self.open(path, body) as response:
            return json.load(response)

    def complete(self, prompt: Sequence[int], count: int, **options: Any) -> Any:
        return self.ask("/completion", {**GREEDY, "prompt": prompt, "n_predict": count, **options})

    def answer_all(self, requests: Sequence[tuple[Sequence[int], int]], clients: int) -> list[list[int]]:
        """Each client sends the next request as soon as it has an answer."""
        with ThreadPoolExecutor(clients) as pool:
            return list(pool.map(lambda request: self.complete(*request)["tokens"], requests))

    def gap(self, prompt: Sequence[int], first: Sequence[int], second: Sequence[int]) -> float:
        """Where two answers part, the distance between this server's logits of their tokens. Else 0."""
        at = next((i for i, (one, other) in enumerate(zip(first, second, strict=True)) if one != other), None)
        if at is None:
            return 0
        (step,) = self.complete([*prompt, *first[:at]], 1, n_probs=20)["completion_probabilities"]
        scores = {entry["id"]: entry["logprob"] for entry in step["top_logprobs"]}
        return (
            float(abs(scores[first[at]] - scores[second[at]])) if {first[at], second[at]} <= set(scores) else math.inf
        )


@contextlib.contextmanager
def serve(
    model: Path, *words: object, with_keel: bool = True, env: Mapping[str, str] | None = None
) -> Iterator[Server]:
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    device = "KEEL0" if with_keel else "none"
    threads = len(os.sched_getaffinity(0))
    fixed = ["-m", model, "--host", HOST, "--port", port, "--offline", "--no-ui", "--fit", "off", "-t", threads]
    command = [llama.program("llama-server"), *fixed, *([] if "--device" in words else ["--device", device]), *words]
    with tempfile.TemporaryDirectory() as folder:
        server = Server(port, Path(folder) / "log")
        environment = {**llama.environment(with_keel), **(env or {})}
        with (
            server.log_file.open("w") as log,
            subprocess.Popen(
                list(map(str, command)), env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            ) as process,
        ):
            try:
                wait_until_ready(server, process)
                yield server
                # Keel prints its reports as the server ends.
                process.terminate()
                process.wait(PATIENCE_SECONDS)
                server.last_log = server.log()
            finally:
                process.kill()


def wait_until_ready(server: Server, process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError, llama.LlamaError):
            server.ask("/health")
            return
        time.sleep(0.02)
    raise llama.LlamaError(
        "\n".join(["llama-server did not start", *server.log().splitlines()[-llama.LOG_LINES_SHOWN :]])
    )
