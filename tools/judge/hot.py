"""Judges hot ops on named GPUs, and prints a table."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tools.judge import selector
from tools.judge.code import JudgeError
from tools.judge.compiler import Compiler
from tools.judge.details import describe, keep
from tools.judge.memory import Traffic, traffic_of
from tools.judge.selector import Step
from tools.judge.verdict import Verdict, judge

COLUMNS = "{:<24}{:>9}{:>10}{:>8} {:<7}{:>5}{:>7}{:>8}{:>7}{:>11}{:>6}  {:<19} {}"
HEADING = COLUMNS.format(
    *"op /product /multiply listed unit regs spills scratch warps sectors banks loads variant".split()  # noqa: SIM905
)
WORST_SITES = 4


@dataclass
class Job:
    gpu: str
    compiler: Compiler
    step: Step
    simulates: bool = False
    keep_in: Path | None = None


@dataclass
class Outcome:
    job: Job
    verdict: Verdict | None
    details: str  # or why there is no verdict


def jobs_for(gpu: str, compiler: Compiler, ops: list[str]) -> list[Job]:
    return [Job(gpu, compiler, step) for step in selector.hot_steps(gpu, ops, compiler.lacks())]


def describe_traffic(traffic: Traffic) -> str:
    lines = []
    for sites, unit in ((traffic.requests, "bytes fetched"), (traffic.local, "passes over the banks")):
        for site in sorted(sites, key=lambda site: site.least - site.paid)[:WORST_SITES]:
            if site.paid > site.least:
                lines.append(f"  {site.place}: {site.paid} {unit}, where {site.least} would do")
    return "\n".join(lines)


def carry_out(job: Job) -> Outcome:
    programs, details = [], []
    try:
        for launch in job.step.launches:
            files = job.compiler.files_for(launch.source)
            if job.keep_in:
                stem = f"{job.gpu}.{job.step.name.replace('/', '-')}.{launch.kernel}"
                keep(files | {"cl": launch.source}, job.keep_in, stem)
            programs.append(job.compiler.read(files, launch.group_size))
            details.append(f"{launch.kernel}, {launch.groups} groups of {launch.group_size}: {describe(programs[-1])}")
        traffic = traffic_of(job.gpu, job.step, job.compiler.lacks()) if job.simulates else None
    except JudgeError as error:
        return Outcome(job, None, str(error))
    if traffic:
        details.append(describe_traffic(traffic))
    verdict = judge(job.gpu, job.step, programs, traffic, job.compiler.has_matrix_units())
    return Outcome(job, verdict, "\n".join(details))


def workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(int(os.environ.get("KEEL_JOBS") or os.cpu_count() or 1))


def row_of(outcome: Outcome) -> str:
    name, verdict = outcome.job.step.name, outcome.verdict
    if verdict is None:
        return f"{name:<24}FAILED in {outcome.job.step.variant}: {outcome.details}"
    at_least = ">" if verdict.is_too_low else ""
    counts = [verdict.per_product, verdict.per_multiply, verdict.per_multiply_listed]
    sectors = f"{verdict.sectors:.0%} {verdict.sectors_by_request:.0%}" if verdict.sectors else "-"
    return COLUMNS.format(
        name,
        *("-" if count is None else f"{at_least}{count:.3g}" for count in counts),
        verdict.unit,
        verdict.registers,
        verdict.spills,
        verdict.scratch,
        verdict.occupancy or "-",
        sectors,
        verdict.bank_passes or "-",
        verdict.loads or "-",
        verdict.variant + "".join(f"  [{fault}]" for fault in verdict.faults),
    )


def judge_all(jobs: list[Job], shows_loops: bool = False) -> Iterator[Outcome]:
    """Prints each row as it comes."""
    gpu = None
    with workers() as pool:
        for outcome in pool.map(carry_out, jobs):
            if gpu != outcome.job.gpu:
                gpu = outcome.job.gpu
                print(f"\n{gpu}, by {outcome.job.compiler.title()}\n{HEADING}")
            print(row_of(outcome), flush=True)
            if shows_loops and outcome.verdict:
                print(outcome.details, end="\n\n", flush=True)
            yield outcome
