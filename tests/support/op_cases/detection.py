"""Layers that make, rank and suppress boxes, one box at a time."""

import itertools
import math

import numpy as np

from .case import Case, exact, generates

F = np.float32


def uniform(d, low, high, *shape):
    return d.filled(shape, F, lambda: d.uniform(low, high))


def corners(d, side, *shape):
    """Boxes that often overlap."""
    low = uniform(d, 0, side / 2, *shape, 2)
    return np.concatenate([low, low + uniform(d, side / 8, side / 2, *shape, 2)], -1)


def overlap(a, b, margin=0, needs_contact=True):
    sides = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    shared = 0 if needs_contact and min(sides) < 0 else np.prod(np.maximum(sides + margin, 0))
    return shared and shared / (np.prod(a[2:] - a[:2] + margin) + np.prod(b[2:] - b[:2] + margin) - shared)


def rotated_overlap(a, b):
    """Points are complex numbers. Each side of `b` cuts the outline of `a`."""

    def outline(x, y, width, height, angle):
        arms = [complex(u * width, v * height) / 2 for u, v in [(1, 1), (-1, 1), (-1, -1), (1, -1)]]
        return [complex(x, y) + arm * np.exp(1j * angle) for arm in arms]

    def edges(points):
        return zip(points, points[1:] + points[:1], strict=True)

    points = outline(*a)
    for start, end in edges(outline(*b)):
        cut = []
        for p, q in edges(points):
            here, there = (((each - start) / (end - start)).imag for each in (p, q))
            cut += [p] * int(here >= 0) + ([p + (q - p) * here / (here - there)] if here * there < 0 else [])
        points = cut
    shared = sum((p.conjugate() * q).imag for p, q in edges(points)) / 2
    return shared / (a[2] * a[3] + b[2] * b[3] - shared)


def best(scores, threshold=-np.inf, most=-1):
    order = [int(i) for i in np.argsort(-scores, kind="stable") if scores[i] > threshold]
    return order if most < 0 else order[:most]


def greedy(boxes, order, threshold, eta=1, measure=overlap, **form):
    kept = []
    for i in order:
        if all(measure(boxes[i], boxes[k], **form) <= threshold for k in kept):
            kept.append(i)
            threshold *= eta if threshold > 0.5 else 1
    return kept


def soft(boxes, scores, threshold, sigma):
    left = {i: scores[i] for i in sorted(best(scores, threshold))}
    while left:
        chosen = max(left, key=left.get)
        yield chosen, left.pop(chosen)
        left = {i: s * math.exp(-(overlap(boxes[i], boxes[chosen]) ** 2) / 2 / sigma) for i, s in left.items()}
        left = {i: s for i, s in left.items() if s > threshold}


def table(rows, columns, length=None, is_terminated=False):
    """Filled up with zeros to `length`."""
    result = np.zeros([len(rows) if length is None else length, columns])
    result[: len(rows)] = np.reshape(rows, [-1, columns])
    result[len(rows) : len(rows) + is_terminated, 0] = -1
    return result


@generates("NonMaxSuppression NMSRotated", 2)
def suppression(d):
    images, classes, count = d.randint(1, 2), d.randint(1, 3), d.randint(1, 14)
    given, scores = corners(d, 8, images, count), uniform(d, -0.2, 1, images, classes, count)
    boxes, measure = exact(given), overlap
    attributes = {"sort_result_descending": d.chance()} | ({"output_type": "i32"} if d.opset > 1 and d.chance() else {})
    settings = [d.indices(d.choice([1, 3, 100])), F(d.uniform(0.1, 0.6)), F(d.uniform(0, 0.4))]
    if d.kind == "NMSRotated":
        attributes["clockwise"] = d.chance()
        given = np.concatenate([given, uniform(d, -4, 4, images, count, 1)], -1)
        boxes, measure = exact(given) * [1, 1, 1, 1, 1 if attributes["clockwise"] else -1], rotated_overlap
    elif d.chance():
        attributes["box_encoding"] = "center"
        boxes = np.concatenate([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], -1)
    elif d.chance():
        given = given[..., [2, 1, 0, 3]]
    sigma = F(d.choice([0, 0.5]) if d.kind != "NMSRotated" and d.opset >= 5 else 0)

    rows = []
    for image, label in np.ndindex(images, classes):
        own = exact(scores[image, label])
        kept = [(i, own[i]) for i in greedy(boxes[image], best(own, settings[2]), settings[1], measure=measure)]
        kept = list(soft(boxes[image], own, settings[2], float(sigma))) if sigma else kept
        rows += [(image, label, *each) for each in kept[: settings[0]]]
    rows = table(sorted(rows, key=lambda row: -row[3] * attributes["sort_result_descending"]), 4)
    index = np.int32 if "output_type" in attributes else np.int64
    results = [rows[:, :3], rows[:, [0, 1, 3]], [len(rows)]][: 1 if d.opset < 5 else 3]
    settings = [np.array(each) for each in settings + [sigma] * bool(sigma)]
    return Case([given, scores], settings, attributes, results, [index, F, index][: len(results)])


def decayed(boxes, scores, order, attributes, margin):
    overlaps = [[overlap(boxes[i], boxes[j], margin) for j in order[:n]] for n, i in enumerate(order)]
    largest = [max(row, default=0) for row in overlaps]
    for i, row in zip(order, overlaps, strict=True):
        pairs = list(zip(row, largest, strict=False))
        factors = [(1 - own) / (1 - other) for own, other in pairs]
        if attributes["decay_function"] == "gaussian":
            factors = [math.exp((other**2 - own**2) * attributes["gaussian_sigma"]) for own, other in pairs]
        if (score := scores[i] * min([1, *factors])) > attributes["post_threshold"]:
            yield i, score


@generates("MulticlassNms MatrixNms", 3)
def multiclass(d):
    images, classes, count = d.randint(1, 3), d.randint(1, 3), d.randint(2, 10)
    a = {
        "sort_result_type": d.choice(["score", "classid"]),
        "sort_result_across_batch": d.chance(),
        "output_type": d.choice(["i32", "i64"]),
        "nms_top_k": d.choice([-1, 5]),
        "keep_top_k": d.choice([-1, 4, 50]),
        "background_class": d.choice([-1, -1, 1]),
        "normalized": d.chance(),
        "score_threshold": d.uniform(0, 0.3),
    }
    if d.kind == "MatrixNms":
        a |= {"decay_function": d.choice(["linear", "gaussian"]), "gaussian_sigma": 1.5, "post_threshold": 0.2}
    else:
        a |= {"iou_threshold": d.uniform(0.2, 0.8), "nms_eta": d.choice([1.0, 0.8])}
    is_split, margin = d.kind == "MulticlassNms" and d.opset >= 9 and d.chance(), int(not a["normalized"])
    boxes = corners(d, 8, classes if is_split else images, count)
    scores = uniform(d, 0, 1, *([] if is_split else [images]), classes, count)
    bounds = [0, *sorted(d.randint(1, count) for _ in range(images - 1)), count]

    rows, counts = [], []
    for image in range(images):
        found = []
        for label in set(range(classes)) - {a["background_class"]}:
            own_boxes = exact(boxes[label if is_split else image])
            own = exact(scores[label] if is_split else scores[image, label])
            if is_split:
                own[: bounds[image]] = own[bounds[image + 1] :] = -1
            order = best(own, a["score_threshold"], a["nms_top_k"])
            if d.kind == "MatrixNms":
                kept = decayed(own_boxes, own, order, a, margin)
            else:
                form = {"margin": margin, "needs_contact": False}
                kept = ((i, own[i]) for i in greedy(own_boxes, order, a["iou_threshold"], a["nms_eta"], **form))
            for i, score in kept:
                found.append(
                    (image, label, score, *own_boxes[i], i * classes + label if is_split else image * count + i)
                )
        found = sorted(found, key=lambda row: -row[2])[: a["keep_top_k"] if a["keep_top_k"] >= 0 else None]
        rows, counts = rows + found, [*counts, len(found)]

    def key(row):
        by_class = a["sort_result_type"] == "classid"
        return row[0] * (not a["sort_result_across_batch"]), row[1] * by_class, row[0] * by_class, -row[2]

    rows, index = table(sorted(rows, key=key), 8), np.int32 if a["output_type"] == "i32" else np.int64
    settings = [d.indices(np.diff(bounds))] * is_split
    is_unsorted = d.kind == "MatrixNms" and a["sort_result_type"] == "classid" and not a["sort_result_across_batch"]
    fault = "it sorts by class only across a batch" if is_unsorted else None
    return Case([boxes, scores], settings, a, [rows[:, 1:7], rows[:, 7:], counts], [F, index, index], fault)


def regressed(box, delta, margin=0, most_growth=np.inf):
    size = box[..., 2:] - box[..., :2] + margin
    centre = box[..., :2] + size / 2 + delta[..., :2] * size
    half = np.exp(np.minimum(delta[..., 2:], most_growth)) * size / 2
    return np.concatenate([centre - half, centre + half], -1)


@generates("DetectionOutput", 3)
def detection_output(d):
    images, classes, count = d.randint(1, 2), d.randint(2, 4), d.randint(1, 12)
    flags = "variance_encoded_in_target share_location clip_after_nms clip_before_nms normalized"
    a = {name: d.chance() for name in flags.split()} | {
        "background_label_id": d.choice([0, 0, 1, -1]),
        "top_k": d.choice([-1, 4, 40]),
        "keep_top_k": [d.choice([-1, -1, 0, 5, 5, 60])],
        "code_type": "caffe.PriorBoxParameter." + d.choice(["CORNER", "CENTER_SIZE"]),
        "nms_threshold": d.uniform(0.2, 0.6),
        "confidence_threshold": d.uniform(0.1, 0.5),
        "decrease_label_id": d.chance(0.25),
        "objectness_score": 0.3,
    }
    a["background_label_id"] *= not a["decrease_label_id"]
    a |= {"num_classes": classes} if d.opset < 8 else {}
    size = [1, 1] if a["normalized"] else [30, 20]
    a["input_width"], a["input_height"] = size
    has_stage = d.chance(0.3)
    sets, located = images if has_stage else d.choice([1, images]), 1 if a["share_location"] else classes
    priors, variances = corners(d, 1.1, sets, count) * F(size * 2), uniform(d, 0.1, 0.3, sets, count, 4)
    stored = np.concatenate([np.zeros([sets, count, int(not a["normalized"])], F), priors], -1).reshape(sets, 1, -1)
    if a["variance_encoded_in_target"]:
        variances = np.ones_like(variances)
    else:
        stored = np.concatenate([stored, np.zeros_like(stored)], 1)
        stored[:, 1, : 4 * count] = variances.reshape(sets, -1)
    deltas, scores = uniform(d, -0.06, 0.06, images, count, located, 4), uniform(d, 0, 1, images, count, classes)
    stage = [uniform(d, 0, 1, images, count, 2), uniform(d, -0.06, 0.06, *deltas.shape)] * has_stage

    boxes = exact(priors[:, :, None]) / (size * 2)
    for delta in [*stage[1:], deltas]:
        delta = exact(delta) * variances[:, :, None]
        boxes = boxes + delta if a["code_type"].endswith("CORNER") else regressed(boxes, delta)
        boxes = boxes.clip(0, 1) if a["clip_before_nms"] else boxes
    live = exact(scores) * (stage[0][..., 1:] >= a["objectness_score"] if stage else 1)
    live *= np.arange(classes) != a["background_label_id"]
    rows, (most,) = [], a["keep_top_k"]
    for image, own in enumerate(live):
        if a["decrease_label_id"]:
            own[:, 0] = 0
            own *= (own == own.max(1, keepdims=True)) & np.isin(range(count), best(own.max(1), 0, a["top_k"]))[:, None]
        found = []
        for label in range(classes):
            own_boxes = boxes[image, :, label % located]
            for i in greedy(own_boxes, best(own[:, label], a["confidence_threshold"], a["top_k"]), a["nms_threshold"]):
                box = own_boxes[i].clip(0, 1) if a["clip_after_nms"] else own_boxes[i]
                found.append((image, label - a["decrease_label_id"], own[i, label], *box))
        rows += sorted(sorted(found, key=lambda row: -row[2])[: most if most >= 0 else None], key=lambda row: row[1])
    length = images * (most if most > 0 else classes * (a["top_k"] if a["top_k"] > 0 and most < 0 else count))
    flat = [each.reshape(images, -1) for each in (deltas, scores, *stage)]
    fault = "it divides by the image's size at both stages" if has_stage and not a["normalized"] else None
    fault = "CPU leaves its output unwritten where it keeps nothing" if most == 0 else fault
    # Stock cannot build a layer whose classes have boxes of their own before it can count them.
    inputs, opened = [*flat[:2], stored, *flat[2:]], 5 if d.opset < 8 or a["share_location"] else 1
    return Case(inputs[:opened], inputs[opened:], a, [table(rows, 7, length, True)[None, None]], [], fault)


@generates("ExperimentalDetectronDetectionOutput", 2)
def rcnn_head(d):
    classes, count = d.randint(2, 4), d.randint(2, 9)
    a = {"score_threshold": 0.3, "nms_threshold": 0.4, "max_delta_log_wh": 0.1, "num_classes": classes}
    a |= {"post_nms_count": d.choice([2, 20]), "max_detections_per_image": d.choice([3, count, 30])}
    a |= {"class_agnostic_box_regression": False, "deltas_weights": [10.0, 9.0, 5.0, 4.0]}
    regions, deltas = corners(d, 20, count), uniform(d, -2, 2, count, classes, 4)
    regions[0, 2] = d.choice(regions[0, ::2])
    scores = uniform(d, 0, 1, count, classes)
    boxes = regressed(exact(regions[:, None]), exact(deltas) / a["deltas_weights"], 1, 0.1) - [0, 0, 1, 1]
    boxes, live = boxes.clip(0), exact(scores) * (regions[:, 2:3] > regions[:, :1])
    rows = []
    for label in range(1, classes):
        kept = greedy(boxes[:, label], best(live[:, label], 0.3), 0.4, margin=1)
        rows += [(*boxes[i, label], label, live[i, label]) for i in kept[: a["post_nms_count"]]]
    most = a["max_detections_per_image"]
    rows = table(sorted(rows, key=lambda row: -row[5])[:most] if len(rows) > most else rows, 6, most)
    data = [regions, deltas.reshape(count, -1), scores, F([[20, 20, 1]])]
    return Case(data, [], a, [rows[:, :4], rows[:, 4], rows[:, 5]], [F, np.int32, F])


def by_anchor(planes, fields):
    """[A * fields, H, W] as [H * W * A, fields]."""
    return exact(planes).transpose(1, 2, 0).reshape(-1, fields)


def is_large(boxes, margin, least):
    return np.all(boxes[:, 2:] - boxes[:, :2] + margin >= least, -1)


@generates("Proposal", 2)
def proposal(d):
    # Stock crashes with fewer candidates than a vector has lanes.
    images, height, width = d.randint(1, 2), d.randint(1, 3), d.randint(9, 10)
    a = {name: d.chance() for name in ("clip_before_nms", "clip_after_nms", "normalize")}
    a |= {"base_size": 8, "feat_stride": 3, "min_size": 2, "ratio": [0.5, 1.3], "scale": [1.0, 1.5][: d.randint(1, 2)]}
    a |= {"pre_nms_topn": d.choice([17, 100]), "post_nms_topn": d.choice([3, 20]), "nms_thresh": d.uniform(0.3, 0.7)}
    a |= {"box_size_scale": 2.0, "box_coordinate_scale": 3.0, "framework": d.choice(["", "tensorflow"])}
    margin, facts = int(not a["framework"]), F([27, 33, 1.5, 0.5][: d.randint(3, 4)])
    size = exact(facts[[1, 0, 1, 0] if margin else [0, 1, 0, 1]])
    anchors = []
    for y, x, ratio, scale in itertools.product(range(height), range(width), a["ratio"], a["scale"]):
        across = round(8 / ratio**0.5) if margin else 8 / ratio**0.5
        half = (np.array([across, math.floor(across * ratio + 0.5) if margin else across * ratio]) * scale - margin) / 2
        centre = np.array([x, y]) * 3 + 3.5 if margin else np.array([y, x]) * 3
        anchors.append([*centre - half, *centre + half])
    anchors, count = np.array(anchors) if margin else np.clip(anchors, 0, size), len(anchors) // height // width
    scores, deltas = (uniform(d, low, 1, images, n * count, height, width) for low, n in [(0, 2), (-1, 4)])

    rows, fault = [], None
    for image in range(images):
        boxes = regressed(anchors, by_anchor(deltas[image], 4) / [3, 3, 2, 2], margin)
        boxes = boxes.clip(0, size - margin) if a["clip_before_nms"] else boxes
        own = by_anchor(scores[image, count:], 1)[:, 0] * is_large(boxes, margin, 2 * facts[[-1, 2]])
        kept = greedy(boxes, best(own, most=a["pre_nms_topn"]), a["nms_thresh"], margin=margin)[: a["post_nms_topn"]]
        boxes = (boxes.clip(0, size) if a["clip_after_nms"] else boxes) / (size if a["normalize"] else 1)
        rows.append(table([(image, *boxes[i], own[i]) for i in kept], 6, a["post_nms_topn"], True))
        fault = fault or ("its sort is not stable" if np.sum(own == 0) > 1 and not all(own[kept]) else None)
    rows = np.concatenate(rows)
    fault = "CPU leaves the scores past the last box unwritten" if d.opset >= 4 and -1 in rows[:, 0] else fault
    return Case([scores, deltas, facts], [], a, [rows[:, :5], rows[:, 5]][: 1 + (d.opset >= 4)], stock_fault=fault)


@generates("GenerateProposals ExperimentalDetectronGenerateProposalsSingleImage", 2)
def detectron_proposals(d):
    is_batch = d.kind == "GenerateProposals"
    images, count, height, width = d.randint(1, 1 + is_batch), d.randint(1, 3), d.randint(1, 3), d.randint(1, 3)
    a = {"min_size": 2.5, "nms_threshold": d.uniform(0.2, 0.6)}
    a |= {"pre_nms_count": d.choice([5, 100]), "post_nms_count": d.choice([3, 20])}
    a |= {"normalized": d.chance(), "roi_num_type": "i32", "nms_eta": 1.0} if is_batch else {}
    margin = int(not a.get("normalized"))
    facts = F([[18 + image, 22, 1.5, 0.5] for image in range(images)])[:, : d.randint(3, 3 + is_batch)]
    anchors, scores = corners(d, 20, height, width, count), uniform(d, 0, 1, images, count, height, width)
    deltas = uniform(d, -0.4, 0.4, images, 4 * count, height, width)
    deltas[0, 2, 0, 0] = d.choice([0, 9])

    rows, counts, fault = [], [], None
    for image in range(images):
        boxes = regressed(exact(anchors).reshape(-1, 4), by_anchor(deltas[image], 4), margin, math.log(1000 / 16))
        boxes = (boxes - [0, 0, margin, margin]).clip(0, facts[image, [1, 0, 1, 0]] - margin)
        large = is_large(boxes, margin, 2.5 * (facts[image, [-1, 2]] if is_batch else 1))
        own = by_anchor(scores[image], 1)[:, 0] * (large | is_batch)
        order = [i for i in best(own, most=a["pre_nms_count"]) if large[i] or not is_batch]
        kept = greedy(boxes, order, a["nms_threshold"], margin=margin * is_batch)[: a["post_nms_count"]]
        rows, counts = rows + [(*boxes[i], own[i]) for i in kept], [*counts, len(kept)]
        fault = "its sort is not stable" if np.sum(own == 0) > 1 else None
    rows = table(rows, 5, None if is_batch else a["post_nms_count"])
    if is_batch:
        return Case([facts, anchors, deltas, scores], [], a, [rows[:, :4], rows[:, 4], counts], [F, F, np.int32])
    data = [facts[0], anchors.reshape(-1, 4), deltas[0], scores[0]]
    return Case(data, [], a, [rows[:, :4], rows[:, 4]], stock_fault=fault)


@generates("ExperimentalDetectronTopKROIs")
def best_regions(d):
    count, most = d.randint(1, 9), d.randint(1, 9)
    regions, scores = corners(d, 20, count), uniform(d, 0, 1, count)
    fault = "CPU leaves the rows past the last region unwritten" if most > count else None
    return Case([regions, scores], [], {"max_rois": most}, [table(regions[best(scores)][:most], 4, most)], [], fault)


@generates("ExperimentalDetectronPriorGridGenerator", 2)
def anchor_grid(d):
    anchors, sizes = corners(d, 8, d.randint(1, 3)), [d.randint(2, 4), d.randint(2, 4)]
    a = {"flatten": d.chance(), "h": d.choice([0, 0, 2]), "w": d.choice([0, 0, 2])}
    a |= {"stride_x": d.choice([0.0, 4.0]), "stride_y": d.choice([0.0, 3.0])}
    height, width = a["h"] or sizes[0], a["w"] or sizes[1]
    step = np.array([a["stride_x"] or 14 / width, a["stride_y"] or 10 / height] * 2)
    rows = [each + step * (np.array([x, y, x, y]) + 0.5) for y, x in np.ndindex(height, width) for each in anchors]
    result = table(rows, 4, math.prod(sizes) * len(anchors)).reshape([-1, 4] if a["flatten"] else [*sizes, -1, 4])
    fault = "it leaves the rows past a smaller grid unwritten" if [height, width] != sizes else None
    return Case([anchors, np.zeros([1, 2, *sizes], F), np.zeros([1, 3, 10, 14], F)], [], a, [result], [], fault)


def ssd_priors(d, a, image):
    """Each as the x and y of its centre in its cell, and its size. Gives the steps too."""
    a |= {"flip": d.chance(), "aspect_ratio": d.choice([[], [2.0], [1.0, 2.0, 3.0]]), "step": d.choice([0.0, 7.0])}
    ratios = [each for ratio in a["aspect_ratio"] if ratio != 1 for each in [ratio, 1 / ratio][: 1 + a["flip"]]]
    form, step = d.choice(["caffe", "caffe", "mxnet", "dense"]), a["step"]
    shapes = []
    if form == "caffe":
        a |= {"min_size": [6.0, 9.0], "max_size": [11.0, 20.0][: d.randint(0, 2)]}
        a |= {"min_max_aspect_ratios_order": d.chance()} if d.opset >= 8 else {}
        for least, most in itertools.zip_longest(a["min_size"], a["max_size"]):
            square, oblong = [((least * most) ** 0.5, 1)] if most else [], [(least, ratio) for ratio in ratios]
            shapes += [
                (least, 1),
                *(square + oblong if a.get("min_max_aspect_ratios_order", True) else oblong + square),
            ]
    elif form == "mxnet":
        a |= {"scale_all_sizes": False, "min_size": [0.2, 0.3], "step": d.choice([-1.0, 0.25])}
        step = image[0] * a["step"] if a["step"] > 0 else -1
        shapes = [(size * image[0], ratio) for size, ratio in [(0.2, 1), (0.3, 1), *((0.2, each) for each in ratios)]]
    priors = [(0, 0, size * ratio**0.5, size / ratio**0.5) for size, ratio in shapes]
    if form == "dense":
        a |= {"fixed_size": [7.0, 12.0], "density": [2.0, 1.0]}
        for (size, density), ratio in itertools.product([(7, 2), (12, 1)], [1, *ratios]):
            places = [(i + 0.5) * (size // density) - size // 2 for i in range(density)]
            priors += [(x, y, size * ratio**0.5, size / ratio**0.5) for y in places for x in places]
    return priors, step


@generates("PriorBox PriorBoxClustered", 2)
def prior_boxes(d):
    cells, image = [d.randint(1, 3), d.randint(1, 4)], [d.randint(20, 30), d.randint(20, 40)]
    a = {"clip": d.chance(), "offset": d.choice([0.5, 0.25]), "variance": d.choice([[], [0.3], [0.1, 0.1, 0.2, 0.4]])}
    shares, offset = np.divide(image, cells)[::-1], a["offset"]
    if d.kind == "PriorBox":
        priors, step = ssd_priors(d, a, image)
        steps, offset = (shares, 0.5) if step == 0 else ([step if step > 0 else shares[1]] * 2, offset)
    else:
        a |= {"width": [4.0, 30.0], "height": [9.0, 5.0]}
        a |= d.choice([{}, {"step": 6.0}, {"step_w": 5.0, "step_h": 8.0}, {"step": 6.0, "step_h": 8.0}])
        priors = [(0, 0, 4, 9), (0, 0, 30, 5)]
        steps = [a.get(name, a.get("step", share)) for name, share in zip(["step_w", "step_h"], shares, strict=True)]
    boxes = []
    for (y, x), prior in itertools.product(np.ndindex(*cells), np.array(priors)):
        centre = (np.array([x, y]) + offset) * steps + prior[:2]
        box = np.array([*centre - prior[2:] / 2, *centre + prior[2:] / 2]) / (image[::-1] * 2)
        box = np.array([*box[:2].clip(0), *box[2:].clip(max=1)]) if "density" in a else box
        boxes.append(box.clip(0, 1) if a["clip"] else box)
    result = [np.ravel(boxes), np.resize(a["variance"] or 0.1, 4 * len(boxes))]
    return Case([], [d.indices(cells), d.indices(image)], a, [result], [F])


@generates("RegionYolo", 2)
def region_yolo(d):
    anchors, classes, has_softmax = d.randint(1, 3), d.randint(1, 4), d.chance()
    a = {"coords": 4, "classes": classes, "num": anchors if has_softmax else 9, "do_softmax": has_softmax}
    a |= {"mask": list(range(anchors)), "axis": 1, "end_axis": d.choice([2, 3, -1]), "anchors": [10.0, 14.0]}
    x = uniform(d, -3, 3, d.randint(1, 2), anchors * (5 + classes), d.randint(1, 3), d.randint(1, 9))
    entries = exact(x).reshape(len(x), anchors, 5 + classes, -1)
    result = 1 / (1 + np.exp(-entries))
    result[:, :, 2:4] = entries[:, :, 2:4]
    if not has_softmax:
        return Case([x], [], a, [result.reshape(x.shape)])
    result[:, :, 5:] = np.exp(entries[:, :, 5:]) / np.exp(entries[:, :, 5:]).sum(2, keepdims=True)
    return Case([x], [], a, [result.reshape(len(x), -1, *x.shape[3:] * (a["end_axis"] == 2))])


@generates("ReorgYolo")
def reorg_yolo(d):
    stride = d.randint(1, 3)
    images, planes, height, width = d.randint(1, 2), d.randint(1, 2), *(d.randint(1, 2) * stride for _ in range(2))
    x = uniform(d, -1, 1, images, planes * stride**2, height, width)
    larger = x.reshape(images, planes, height * stride, width * stride)
    result = np.concatenate([larger[..., y::stride, x::stride] for y, x in np.ndindex(stride, stride)], 1)
    return Case([x], [], {"stride": [stride] * 2}, [result.reshape(images, -1, height // stride, width // stride)])
