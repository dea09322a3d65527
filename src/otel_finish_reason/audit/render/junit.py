"""A check's result as JUnit XML, which CI systems show as test results."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..result import Result
from .text import allowed, code_counts, failure_line, move_lines, percent, printable, problem_line, rate, recovered


def junit(result: Result) -> str:
    """Return one test for the input, one for the contract, and one for each limit on truncation."""
    suites = Element("testsuites")
    suite = SubElement(suites, "testsuite", name="finish-reason")

    def case(name: str, fault: str | None, message: str, details: Sequence[str]) -> None:
        element = SubElement(suite, "testcase", classname="finish-reason", name=name)
        if fault:
            SubElement(element, fault, message=message).text = "\n".join(details)
        elif details:
            SubElement(element, "system-out").text = "\n".join(details)

    fatal = [problem_line(problem) for problem in result.problems if problem.fatal]
    case("input is readable", "error" if fatal else None, "; ".join(fatal[:1]), [*map(problem_line, result.problems)])
    if result.generations:
        apart = [recovered(result)] if result.recovered else []
        apart += [allowed(result)] if result.allowed else []
        details = [*map(failure_line, result.failures), rate(result), *apart, *move_lines(result.next_moves)]
        case("generation contract", "failure" if result.failing else None, code_counts(result.failing), details)
    if result.generations and result.max_truncated is not None:
        slots = [f"slot {printable(name)}: {rate(slot)}" for name, slot in result.slots.items()]
        name = f"at most {percent(result.max_truncated)} truncated"
        case(name, "failure" if result.over_max_truncated else None, rate(result), slots)
    for name, limit in result.slot_limits.items():
        if slot := result.slots.get(name):
            title = f"at most {percent(limit.max_truncated)} truncated in {printable(name)}"
            case(title, "failure" if limit.over_max_truncated else None, rate(slot), move_lines(slot.next_moves))
    for element in (suites, suite):
        element.set("tests", str(len(suite)))
        element.set("failures", str(len(suite.findall("*/failure"))))
        element.set("errors", str(len(suite.findall("*/error"))))
    indent(suites)
    document: bytes = tostring(suites, encoding="us-ascii")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{document.decode()}'
