"""Recurrent layers, Fourier transforms, random numbers and CTC."""

import itertools
import math

import numpy as np

from .case import ANY, FLOATS, Case, exact, generates

ACTIVATIONS = {"sigmoid": lambda x: 1 / (1 + np.exp(-x)), "tanh": np.tanh, "relu": lambda x: np.maximum(x, 0)}
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def cell_step(cell, attributes, x, states, w, r, b):
    """One step of one sequence, by the specification's formulas. Gives the next states."""
    f, g, h = [ACTIVATIONS[name] for name in [*attributes["activations"], "tanh", "tanh"][:3]]
    bound = attributes["clip"] or np.inf
    units, hidden = len(states[0]), states[0]
    xs, rs, bs = (w @ x).reshape(-1, units), r.reshape(-1, units, units), b.reshape(-1, units)

    def gate(activation, place):
        return activation(np.clip(xs[place] + rs[place] @ hidden + bs[place], -bound, bound))

    if cell == "RNN":
        return [gate(f, 0)]
    if cell == "GRU":
        update, reset = gate(f, 0), gate(f, 1)
        past = reset * (rs[2] @ hidden + bs[3]) if attributes["linear_before_reset"] else rs[2] @ (reset * hidden)
        return [(1 - update) * g(np.clip(xs[2] + past + bs[2], -bound, bound)) + update * hidden]
    place = attributes.get("weights_format", "fico").index
    admitted = gate(f, place("i"))
    kept = 1 - admitted if attributes.get("input_forget") else gate(f, place("f"))
    memory = kept * states[1] + admitted * gate(g, place("c"))
    return [gate(f, place("o")) * h(memory), memory]


def draw_cell(d, cell, each):
    """The attributes, a function that draws a tensor, and the weights, with the axes `each` before their own."""
    dtype, units, size = d.choice(FLOATS), d.size(1), d.size(1)
    usual = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}[cell]
    names = usual if d.chance(0.7) else [*usual[:-1], d.choice(list(ACTIVATIONS))]
    attributes = {"hidden_size": units, "activations": names, "clip": d.choice([0.0, 0.0, 0.75])}
    attributes |= {"activations_alpha": [], "activations_beta": []}
    if cell == "GRU":
        attributes["linear_before_reset"] = d.chance()

    def tensor(*shape):
        return d.tensor(shape, dtype, edges=False) / 8

    rows = GATES[cell] * units
    biases = rows + units * attributes.get("linear_before_reset", 0)
    return attributes, tensor, [tensor(*each, rows, size), tensor(*each, rows, units), tensor(*each, biases)]


@generates("RNNCell GRUCell LSTMCell", 2)
def recurrent_cell(d):
    cell = d.kind.removesuffix("Cell")
    attributes, tensor, weights = draw_cell(d, cell, [])
    batch, units, fault = d.size(1), attributes["hidden_size"], None
    if cell == "LSTM" and d.opset == 1:
        attributes |= {"weights_format": d.choice(["fico", "icof", "ifco", "ifoc", "iofc"]), "input_forget": d.chance()}
        fault = "CPU leaves out the first LSTMCell's gate order and coupling"
    x, states = tensor(batch, weights[0].shape[-1]), [tensor(batch, units) for _ in range(1 + (cell == "LSTM"))]
    rows = [
        cell_step(cell, attributes, exact(x[row]), [exact(state[row]) for state in states], *map(exact, weights))
        for row in range(batch)
    ]
    # The first LSTMCell must be made with peepholes, and OpenVINO saves it without them.
    peepholes = [np.zeros(3 * units, x.dtype)] if fault else []
    return Case([x, *states], weights + peepholes, attributes, list(np.swapaxes(rows, 0, 1)), stock_fault=fault)


@generates("RNNSequence GRUSequence LSTMSequence", 2)
def recurrent_sequence(d):
    cell, direction = d.kind.removesuffix("Sequence"), d.choice(["forward", "reverse", "bidirectional"])
    directions = 1 + (direction == "bidirectional")
    attributes, tensor, weights = draw_cell(d, cell, [directions])
    batch, steps, units = d.size(1), d.size(1), attributes["hidden_size"]
    x = tensor(batch, steps, weights[0].shape[-1])
    firsts = [tensor(batch, directions, units) for _ in range(1 + (cell == "LSTM"))]
    lengths = [steps] * batch if d.chance() else [d.randint(1, steps) for _ in range(batch)]
    every, lasts = np.zeros((batch, directions, steps, units)), np.zeros((len(firsts), batch, directions, units))
    for row, side in np.ndindex(batch, directions):
        states = [exact(first[row, side]) for first in firsts]
        for time in range(lengths[row])[:: -1 if side or direction == "reverse" else 1]:
            states = cell_step(cell, attributes, exact(x[row, time]), states, *(exact(w[side]) for w in weights))
            every[row, side, time] = states[0]
        lasts[:, row, side] = states
    return Case([x, *firsts], [d.indices(lengths), *weights], attributes | {"direction": direction}, [every, *lasts])


def as_complex(parts):
    return exact(parts) @ [1, 1j]


def as_parts(values):
    return np.stack([values.real, values.imag], -1)


@generates("DFT IDFT RDFT IRDFT", 2)
def fourier(d):
    shape = d.shape(1, 3, least=2) if d.chance(0.8) else [d.choice([60, 101, 202, 256])]
    shape = [max(size, 2) for size in shape]
    x = d.tensor(shape if d.kind == "RDFT" else [*shape, 2], d.choice(FLOATS[:-1]), edges=False)
    axes = d.axes(len(shape), least=1)
    stated = [d.choice([-1, shape[axis] + 3, d.randint(1, shape[axis])]) for axis in axes] if d.chance() else None
    usual = [shape[axis] for axis in axes]
    if d.kind == "IRDFT":
        usual[-1] = 2 * (usual[-1] - 1)
    sizes = [own if size == -1 else size for size, own in zip(stated or usual, usual, strict=True)]
    transform = {"DFT": np.fft.fftn, "IDFT": np.fft.ifftn, "RDFT": np.fft.rfftn, "IRDFT": np.fft.irfftn}[d.kind]
    result = transform(exact(x) if d.kind == "RDFT" else as_complex(x), sizes, axes)
    settings = [d.indices(axes), *([d.indices(stated)] if stated else [])]
    pads = "RDFT" in d.kind and any(size > own for size, own in zip(sizes, usual, strict=True))
    fault = "CPU pads a one-sided transform with whatever its memory holds" if pads else None
    return Case([x], settings, {}, [result if d.kind == "IRDFT" else as_parts(result)], stock_fault=fault)


def draw_frames(d):
    """The batch's shape, a frame's size and step, the window, and that in the middle of a frame."""
    size = d.choice([4, 7, 12, 16, 101])
    window = d.filled([d.choice([size, d.randint(1, size)])], d.choice(FLOATS), lambda: d.uniform(0.25, 1))
    before = (size - len(window)) // 2
    whole = np.pad(exact(window), (before, size - len(window) - before))
    return d.shape(0, 1, least=1), size, d.randint(1, size + 1), window, whole


@generates("STFT", 2)
def short_time_fourier(d):
    batch, size, step, window, whole = draw_frames(d)
    signal, transposes = d.tensor([*batch, size + d.randint(1, 40)], window.dtype, edges=False), d.chance()
    frames = np.lib.stride_tricks.sliding_window_view(exact(signal), size, -1)[..., ::step, :]
    spectra = np.fft.rfft(frames * whole)
    result = as_parts(spectra.swapaxes(-1, -2) if transposes else spectra)
    return Case([signal, window], [d.indices(size), d.indices(step)], {"transpose_frames": transposes}, [result])


@generates("ISTFT", 2)
def inverse_short_time_fourier(d):
    batch, size, step, window, whole = draw_frames(d)
    count, center, normalized = d.randint(2, 6), d.chance(), d.chance()
    spectra = as_parts(np.fft.rfft(d.tensor([*batch, count, size], "float64", edges=False)).swapaxes(-1, -2))
    spectra = spectra.astype(window.dtype)
    frames = np.fft.irfft(as_complex(spectra), size, -2) * (math.sqrt(size) if normalized else 1)
    total, start = (count - 1) * step + size, size // 2 * center
    stated = [d.randint(1, total + 5)] if d.chance() else []
    sums, squares = np.zeros([*batch, 2 * total + 5]), np.zeros(2 * total + 5)
    for frame in range(count):
        sums[..., frame * step :][..., :size] += frames[..., frame] * whole
        squares[frame * step :][:size] += whole**2
    signal = np.where(squares > 0, sums / squares, 0)[..., start:][..., : stated[0] if stated else total - 2 * start]
    settings = [d.indices(value) for value in (size, step, *stated)]
    return Case([spectra, window], settings, {"center": center, "normalized": normalized}, [signal])


def philox(key, stream):
    """The words of Philox 4x32-10, as Salmon and others define it."""
    for block in itertools.count():
        a, b, c, d = block % 2**32, block >> 32, stream % 2**32, stream >> 32
        for turn in range(10):
            first, second = divmod(a * 0xD2511F53, 2**32), divmod(c * 0xCD9E8D57, 2**32)
            keys = (key + turn * 0x9E3779B9) % 2**32, ((key >> 32) + turn * 0xBB67AE85) % 2**32
            a, b, c, d = second[0] ^ b ^ keys[0], second[1], first[0] ^ d ^ keys[1], first[1]
        yield from (a, b, c, d)


def mersenne(seed):
    generator = np.random.RandomState(seed % 2**32)
    while True:
        yield int(generator.randint(2**32, dtype=np.uint32))


@generates("RandomUniform", 4)
def random_uniform(d):
    dtype = np.dtype(d.choice(["float32", "float32", "float16", "float64", "int32", "int64"]))
    shape, key, stream = d.shape(1), d.randint(1, 2**40), d.randint(0, 2**40)
    is_pytorch = d.chance(0.3)
    words = mersenne(key) if is_pytorch else philox(key, stream)
    low = d.randint(-9, 9)
    high = low + d.choice([1, 6, 1000, 2**62 + 12345 if dtype == np.int64 else 50])
    is_wide = dtype.itemsize == 8 and not (is_pytorch and dtype.kind == "i" and high < 2**32)

    def number():
        pair = [next(words), next(words)] if is_wide else [0, next(words)]
        first, second = pair[:: -1 if is_wide and dtype.kind == "i" and not is_pytorch else 1]
        if dtype.kind == "i":
            return (first << 32 | second) % (high - low) + low
        steps = 2 ** (np.finfo(dtype).nmant + is_pytorch)
        return (first << 32 | second) % steps / steps * (high - low) + low

    result = d.filled(shape, object if dtype.kind == "i" else float, number)
    attributes = {"output_type": f"{dtype.kind}{8 * dtype.itemsize}", "global_seed": key, "op_seed": stream}
    attributes["alignment"] = "pytorch" if is_pytorch else "tensorflow"
    fault = "CPU draws 16 and 64 bits in another type" if dtype.itemsize != 4 else None
    return Case(
        [], [d.indices(shape), np.array(low, dtype), np.array(high, dtype)], attributes, [result], [dtype], fault
    )


@generates("Multinomial", 2)
def multinomial(d):
    """Each class is so much likelier than the next that only one result can be."""
    batch, classes, replaces, logarithms = d.size(1), d.size(1), d.chance(), d.chance()
    samples = d.size(1) if replaces else d.randint(1, min(classes, 3))
    ranks = np.array([d.sample(range(classes), classes) for _ in range(batch)])
    weights = np.where(ranks < (1 if replaces else samples), -25.0 * ranks, -1000)
    result = np.argsort(ranks)[:, [0] * samples if replaces else range(samples)]
    index_type = np.dtype(d.choice(["int32", "int64"]))
    attributes = {"convert_type": f"i{8 * index_type.itemsize}", "with_replacement": replaces, "log_probs": logarithms}
    attributes |= {"global_seed": d.randint(0, 3), "op_seed": d.randint(0, 3)}
    fault = (
        "CPU takes a class out of sums in f32, which loses the smaller ones" if samples > 1 and not replaces else None
    )
    weights = np.float32(weights if logarithms else np.exp(weights))
    return Case([weights], [d.indices([samples])], attributes, [result], [index_type], fault)


@generates("ReverseSequence", 2)
def reverse_sequence(d):
    x = d.any_tensor(2, types=ANY, least=1)
    batch, time = d.sample(range(x.ndim), 2)
    lengths, result = [d.randint(1, x.shape[time]) for _ in range(x.shape[batch])], x.copy()
    for row, length in zip(np.moveaxis(result, (batch, time), (0, 1)), lengths, strict=True):
        row[:length] = row[:length][::-1].copy()
    attributes = {"batch_axis": d.signed(batch, x.ndim), "seq_axis": d.signed(time, x.ndim)}
    return Case([x], [d.indices(lengths)], attributes, [exact(result)])


@generates("GatherTree", 2)
def gather_tree(d):
    shape, dtype, end = d.shape(3, 3, least=1), d.choice(["int32", "float32"]), 9
    steps, batch, beams = shape
    tokens = d.filled(shape, dtype, lambda: d.randint(0, end))
    parents = d.filled(shape, dtype, lambda: d.randrange(beams))
    lengths, result = d.filled([batch], dtype, lambda: d.randint(1, steps + 1)), np.full(shape, end)
    for row, beam in np.ndindex(batch, beams):
        path, parent = [], beam
        for time in reversed(range(min(int(lengths[row]), steps))):
            path.insert(0, tokens[time, row, parent])
            parent = int(parents[time, row, parent])
        path = list(itertools.takewhile(lambda token: token != end, path))
        result[: len(path), row, beam] = path
    return Case([tokens, parents, lengths], [np.array(end, dtype)], {}, [result])


def spelled(path, blank, merges):
    return [symbol for symbol in ([key for key, _ in itertools.groupby(path)] if merges else path) if symbol != blank]


@generates("CTCGreedyDecoder CTCGreedyDecoderSeqLen", 2)
def greedy_decoder(d):
    batch, frames, classes = shape = d.shape(3, 3, least=1)
    scores, merges, has_mask = d.tensor(shape, d.choice(FLOATS), edges=False), d.chance(), d.kind == "CTCGreedyDecoder"
    lengths = np.array([d.randint(0, frames) for _ in range(batch)])
    stated = [d.randrange(classes)] if not has_mask and d.chance() else []
    rows = [spelled(scores[row, : lengths[row]].argmax(-1), [*stated, classes - 1][0], merges) for row in range(batch)]
    padded = np.array([row + [-1] * (frames - len(row)) for row in rows])
    if has_mask:
        mask = (np.arange(frames)[:, None] < lengths).astype(scores.dtype)
        return Case([scores.swapaxes(0, 1), mask], [], {"ctc_merge_repeated": merges}, [padded[..., None, None]])
    types = [np.dtype(d.choice(["int32", "int64"])) for _ in range(2)]
    names = [f"i{8 * dtype.itemsize}" for dtype in types]
    attributes = {"merge_repeated": merges, "classes_index_type": names[0], "sequence_length_type": names[1]}
    results = [padded, np.array([len(row) for row in rows])]
    return Case([scores, d.indices(lengths)], [d.indices(blank) for blank in stated], attributes, results, types)


@generates("CTCLoss", 3)
def ctc_loss(d):
    """Small enough to try every path."""
    batch, frames, classes = d.randint(1, 3), d.randint(1, 5), d.randint(2, 4)
    logits = d.tensor([batch, frames, classes], d.choice(FLOATS), edges=False)
    stated = [d.randrange(classes)] if d.chance() else []
    blank, merges, collapses, unique = [*stated, classes - 1][0], d.chance(), d.chance(0.3), d.chance(0.3)
    labels = d.filled([batch, frames], d.index_type, lambda: d.choice([c for c in range(classes) if c != blank]))
    lengths = [d.randint(frames // 2 + 1, frames) for _ in range(batch)]
    counts = [d.randint(1, length // 2 + 1) for length in lengths]
    chances, losses = np.exp(exact(logits)) / np.exp(exact(logits)).sum(-1, keepdims=True), []
    for row in range(batch):
        target = spelled(labels[row, : counts[row]].tolist(), blank, collapses)
        target = list(dict.fromkeys(target)) if unique else target
        paths = itertools.product(range(classes), repeat=lengths[row])
        fitting = [path for path in paths if spelled(path, blank, merges) == target]
        losses.append(-np.log(sum(chances[row, range(lengths[row]), path].prod() for path in fitting)))
    attributes = {"preprocess_collapse_repeated": collapses, "ctc_merge_repeated": merges, "unique": unique}
    data = [logits, d.indices(lengths), labels, d.indices(counts)]
    return Case(data, [d.indices(blank) for blank in stated], attributes, [np.array(losses)])
