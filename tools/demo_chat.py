"""Streams an answer from SmolLM2-135M-Instruct in int4, and prints tokens per second."""

import argparse
import sys
from collections.abc import Callable

import keel

from examples import chat
from tools import exports


def run_demo(body: Callable[[], int]) -> int:
    """Turns an error into one message and an exit status."""
    try:
        return body()
    except (keel.Error, exports.ExportError) as error:
        print(f"dev: {error}", file=sys.stderr)
        return 2 if isinstance(error, keel.InputError) else 1


def answer(options: argparse.Namespace) -> int:
    # A wrong device should show before an export that takes minutes.
    device = keel.Core().get_property(options.device, "FULL_DEVICE_NAME")
    folder = exports.export("smollm2-int4")
    print(f"Model: SmolLM2-135M-Instruct, with int4 weights\nDevice: {device}\n\n> {options.prompt}\n", flush=True)
    chat.chat(folder, options.prompt, options.device, options.max_tokens)
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev demo chat", description=__doc__)
    chat.add_options(parser)
    return run_demo(lambda: answer(parser.parse_args()))


if __name__ == "__main__":
    sys.exit(main())
