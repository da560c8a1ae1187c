"""What CI runs: a sample of the hot ops against the committed counts, and every variant through a compiler."""

import json
import re
from pathlib import Path

from tools.judge import selector
from tools.judge.code import JudgeError
from tools.judge.compiler import Compiler
from tools.judge.gpus import PINNED_COMPILERS
from tools.judge.hot import Job, Outcome, jobs_for, judge_all, workers
from tools.judge.verdict import regressions

COUNTS = Path(__file__).resolve().parents[2] / "tests/offline/counts.json"

# CI has time for a fifth of the table. The first GPU has each family of kernels, and the others what is their own.
BARS = "matmul/q4_0/(16|512)|attention128/f16/512"
SAMPLE = {
    "h100": f"{BARS}|matmul/(q4_0/(1|4)|(q4_k|q6_k|f16)/(1|512)|(q8_0|int4|bf16)/512)|(gate|experts)/.*"
    "|attention128/f16/1|attention128/q8_0/.*|attention256/f16/512|causal128/f16/512|convolution/f16/.*"
    "|(mamba2|delta)/.*|latent576/f16/512|(norm|softmax|elementwise|gather|embedding)/.*|rope/(f16|q8_0)/512",
    "rtx4060": BARS,
    "t4": "matmul/(q4_0|f16)/512|attention128/f16/512",
    "rx7900": "matmul/q4_0/(1|512)|matmul/f16/512|attention128/f16/.*",
    "rx9070": "matmul/q4_0/512|attention128/f16/512",
    "mi300": "matmul/q4_0/(1|512)|attention128/f16/512",
    "arc-a770": "matmul/q4_0/(1|512)|attention128/f16/1",
}
SIMULATED = {"h100": "matmul/q4_./1|attention128/f16/1"}


def sampled_jobs() -> list[Job]:
    ops = selector.names()["ops"]
    jobs = []
    for gpu, wanted in SAMPLE.items():
        jobs += jobs_for(gpu, PINNED_COMPILERS[gpu], [op for op in ops if re.fullmatch(wanted, op)])
    for job in jobs:
        job.simulates = re.fullmatch(SIMULATED.get(job.gpu, ""), job.step.name) is not None
    return jobs


def key_of(outcome: Outcome) -> str:
    return f"{outcome.job.gpu} {outcome.job.step.name}"


def compare(outcomes: list[Outcome]) -> dict[str, list[str]]:
    committed = json.loads(COUNTS.read_text())
    found = {key: ["it is committed, and no longer judged"] for key in committed}
    for each in outcomes:
        if each.verdict is None:
            found[key_of(each)] = ["it was not judged"]
        elif key_of(each) not in committed:
            found[key_of(each)] = ["it has no committed counts"]
        else:
            found[key_of(each)] = regressions(each.verdict, committed[key_of(each)])
    return found


def compile_every_variant(compilers: dict[str, Compiler], judged: list[Job]) -> dict[str, list[str]]:
    """And every probe. A variant that one GPU of a vendor has had is not compiled again for the next."""
    seen = {(type(job.compiler), job.step.variant) for job in judged}
    work: list[tuple[str, Compiler, selector.Step]] = []
    for gpu, compiler in compilers.items():
        for step in selector.step_for_each_variant(gpu, compiler.lacks()):
            if (type(compiler), step.variant) not in seen:
                seen.add((type(compiler), step.variant))
                work.append((f"{gpu} {step.variant}", compiler, step))

    def errors(item: tuple[str, Compiler, selector.Step]) -> tuple[str, list[str]]:
        name, compiler, step = item
        try:
            for launch in step.launches:
                compiler.files_for(launch.source)
        except JudgeError as error:
            return name, [str(error)]
        return name, []

    with workers() as pool:
        return dict(pool.map(errors, work))


def check() -> bool:
    jobs = sampled_jobs()
    outcomes = list(judge_all(jobs))
    results = compare(outcomes) | compile_every_variant(PINNED_COMPILERS, jobs)
    failed = {name: found for name, found in results.items() if found}
    for name, found in failed.items():
        print(f"FAILED {name}: {'; '.join(found)}")
    known = sum(1 for each in outcomes if each.verdict and each.verdict.faults and key_of(each) not in failed)
    print(f"judges: {len(results) - len(failed)} passed, {known} of them with a committed fault, {len(failed)} failed")
    return not failed


def update(accepts_faults: bool) -> bool:
    committed = json.loads(COUNTS.read_text()) if COUNTS.exists() else {}
    rows = []
    for each in list(judge_all(sampled_jobs())):
        if each.verdict is None:
            raise JudgeError(f"{key_of(each)} was not judged, so {COUNTS.name} stays as it is")
        new = set(each.verdict.faults) - set(committed.get(key_of(each), {}).get("faults", []))
        if new and not accepts_faults:
            raise JudgeError(f"{key_of(each)} has a new fault ({', '.join(sorted(new))}): mend it, or --accept-faults")
        rows.append(f"{json.dumps(key_of(each))}: {json.dumps(each.verdict.as_json())}")
    COUNTS.write_text("{\n" + ",\n".join(rows) + "\n}\n")
    return True
