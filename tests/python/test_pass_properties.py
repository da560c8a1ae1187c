"""Random graphs around each pass's pattern give NumPy's results: with the pass and without it, with more outputs, and
after `reshape`."""

import itertools

import keel
import numpy as np
import pytest
from pass_patterns import PATTERNS
from twin_graph import TwinGraph

# Sums of up to 96 terms, and then a few steps that each may multiply an error by 4. A fault shows as 1e-2 or more.
F32_ERROR = 96 * 16 * 2.0**-24
IN_F32 = {"EXECUTION_MODE_HINT": "ACCURACY", "PERF_COUNT": True, "CACHE_DIR": ""}
OPTIONAL_PASSES = [name for name in PATTERNS if name != "folding"]


class Case:
    def __init__(self, folder, name, seed):
        """Some near misses are no sound graph at their sizes, and give way to the next."""
        for attempt in itertools.count():
            self.graph = graph = TwinGraph(folder, seed * 100 + attempt)
            self.results = list(dict.fromkeys(term.port for term in PATTERNS[name](graph)))
            if first := self.runs(graph.first_sizes):
                break
        self.name, self.first = name, first
        outputs = {term.port: term.output for term in graph.terms}
        self.path = graph.ir.save(*(outputs[port] for port in self.results))

    def runs(self, *sizes):
        """The inputs and the right values of each inference. A model with state runs three times."""
        runs, state = [], {}
        for each in sizes * (3 if self.graph.variables and len(sizes) == 1 else 1):
            inputs = self.graph.draw_inputs(each)
            try:
                values, state = self.graph.evaluate(inputs, state)
            except (ValueError, IndexError, FloatingPointError):
                return []
            runs.append((inputs, values))
        return runs

    def check(self, core, device, model, runs, ports, skipped=()):
        """Gives the steps that ran."""
        # A wider src would keep a quantised model in floats.
        precision = {"EXECUTION_MODE_HINT": "PERFORMANCE", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}
        properties = IN_F32 | (precision if self.name == "integers" else {})
        compiled = core.compile_model(model, device, properties | {"KEEL_SKIP_PASSES": ",".join(skipped)})
        request = compiled.create_infer_request()
        assert len(compiled.outputs) == len(ports)
        for inputs, values in runs:
            for port, declared, got in zip(ports, compiled.outputs, request.infer(inputs).to_tuple(), strict=True):
                right = np.float64(values[port])
                assert got.shape == right.shape, (port, skipped)
                assert declared.partial_shape.compatible(keel.PartialShape(got.shape)), port
                # A filler of -3e38 must not widen the bound of the elements beside it.
                scale = np.abs(right[np.abs(right) < 1e30]).max(initial=1)
                np.testing.assert_allclose(
                    got, right, F32_ERROR, F32_ERROR * scale, err_msg=f"{port} without {skipped}"
                )
        return [(info.node_type, info.step.nodes) for info in request.profiling_info]

    def changes_steps(self, core, device):
        """Whether the pass took the graph."""
        steps = self.check(core, device, self.path, self.first, self.results)
        if self.name not in OPTIONAL_PASSES:
            return False
        return steps != self.check(core, device, self.path, self.first, self.results, [self.name])

    def check_edits(self, core, device):
        graph, model, ports = self.graph, core.read_model(self.path), list(self.results)
        live = {port[0] for port in self.results} | {port[0] for port in graph.variables.values()}
        for term in reversed(graph.terms):
            live |= {each.name for each in term.inputs if term.name in live}
        inner = [term.port for term in graph.exposable if term.name in live]
        for port in graph.random.choices(inner, k=graph.random.randint(1, 3)) if inner else []:
            ports += [port] * (port not in ports)
            model.add_outputs([port])
        self.check(core, device, model, self.first, ports)

        if graph.chance(0.7):
            model, ports = core.read_model(self.path), self.results
        sizes = {}
        if runs := self.runs(sizes):
            model.reshape(graph.pick([graph.shapes, graph.open_shapes])(sizes))
            self.check(core, device, model, runs, ports)
        # One request then sees one size after another. A cache keeps its batch.
        kept = {symbol: size for symbol, size in sizes.items() if graph.variables and symbol[0] == "b"}
        if runs := self.runs(sizes, dict(kept), dict(kept)):
            opened = {
                name: [-1 if isinstance(n, str) else n for n in shape] for name, (shape, *_) in graph.inputs.items()
            }
            model.reshape(opened)
            self.check(core, device, model, runs, ports)


def each_case(folder, name, seeds, test):
    """Gives what `test` does, and names the seed of a failure."""
    results = []
    for seed in seeds:
        try:
            results.append(test(Case(folder, name, seed)))
        except (AssertionError, keel.Error) as error:
            raise AssertionError(f"seed {seed}, in {folder}") from error
    return results


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pass_keeps_the_results(core, tmp_path, cases, figures, name):
    def test(case):
        case.check(core, "cpu", case.path, case.first, case.results, OPTIONAL_PASSES)
        case.check_edits(core, "cpu")
        return case.changes_steps(core, "cpu")

    taken = each_case(tmp_path, name, cases(50), test)
    figures(f"{len(taken)} cases, of which the pass changed {sum(taken)}")
    # Both the pattern and its misses must occur, or the graphs test nothing.
    assert name not in OPTIONAL_PASSES or 0 < sum(taken) < len(taken)


def test_the_kernels_run_what_the_passes_make(core, opencl, tmp_path, cases, figures):
    def test(case):
        return case.check(core, opencl, case.path, case.first, case.results)

    for seed, name in zip(cases(4), itertools.cycle(["weights", "heads", "caches", "attention", "joining", "masks"])):
        each_case(tmp_path, name, [seed], test)
    figures(f"{len(cases(4))} cases")


def test_lengths_that_do_not_fit_are_refused_though_one_token_is_read(core, tmp_path):
    g = TwinGraph(tmp_path, 0)
    g.open_share = 1
    product = g.matmul(g.parameter("a", 8), g.floats(8, 8))
    token = g.gather(g.op("Add", product, g.parameter("b", 8)), -1)
    request = core.compile_model(g.ir.save(token.output), "cpu").create_infer_request()
    assert request.infer([g.floats(5, 8), g.floats(1, 8)])[0].shape == (8,)
    with pytest.raises(keel.InputError, match="do not broadcast"):
        request.infer([g.floats(5, 8), g.floats(7, 8)])


def test_an_unknown_pass_is_refused_with_the_known_ones(core, layer):
    with pytest.raises(keel.InputError, match=f"'fusion' is not one of {', '.join(OPTIONAL_PASSES)}$"):
        core.compile_model(layer.path, "cpu", {"KEEL_SKIP_PASSES": "norms,fusion"})
