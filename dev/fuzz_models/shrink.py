"""Makes a failing model smaller for as long as it fails in the same way."""

from itertools import islice

from dev.fuzz_models.case import Case
from dev.fuzz_models.check import Checker, Fault

CANDIDATES_IN_A_MODULE = 8


def first_difference(case: Case, fault: Fault, checker: Checker) -> Fault:
    """That of the first layer which is wrong, unless the fault goes when all results are outputs."""
    faults = checker.faults(case.exposed())[0] if fault.kind == "values" else []
    return next((it for it in faults if it.kind == "values"), fault)


def shrink(case: Case, fault: Fault, checker: Checker) -> tuple[Case, Fault]:
    tried = {case}
    while batch := list(
        islice((it for it in dict.fromkeys(case.simpler()) if it not in tried), CANDIDATES_IN_A_MODULE)
    ):
        alike = (it for it in checker.failures(batch, False) if it[0] in batch and it[1].kind == fault.kind)
        case, fault = next(alike, (case, fault))
        tried.update(batch[: batch.index(case) + 1] if case in batch else batch)
    return case, fault
