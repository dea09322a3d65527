"""A batch job's requests, which hold the caps that most providers' results leave out."""

from __future__ import annotations

from typing import Any

from ...contract.facts import Facts
from ...providers.request import read_request
from ...providers.values import items
from ..input.decode import objects_in
from ..input.errors import Damaged, Refused, describe
from ..input.files import Found, Paths
from ..input.parts import Part, blocks
from ..input.replies import job_id_in, request_in
from .part_reader import DAMAGE_LISTED
from .reading import Problem


def read_requests(paths: Paths) -> tuple[dict[str, Facts], list[Problem]]:
    """Return what each request asked for, by its id. The prompts are not kept."""
    found = Found(paths)
    problems = [Problem(name, None, message) for name, message in found.unreadable]
    asked: dict[str, Facts] = {}
    for part in found.files:
        damage: list[tuple[int, str]] = []
        try:
            if not _read_file(part, asked, damage) and not damage:
                problems.append(Problem(part.name, None, "the file holds no batch request with an id", part.named))
        except (Damaged, Refused) as error:
            problems.append(Problem(part.name, None, str(error)))
        except OSError as error:
            problems.append(Problem(part.name, None, describe(error)))
        problems += [Problem(part.name, line, message) for line, message in damage[:DAMAGE_LISTED]]
    return asked, problems


def _read_file(part: Part, asked: dict[str, Facts], damage: list[tuple[int, str]]) -> bool:
    """Add a file's requests to `asked`, and tell whether it had any."""
    distinct: dict[str, Facts] = {}  # A job's requests have few different settings, so they share them.
    for _, block in blocks(part, 1):
        for unit, number in zip(block.units, block.starts, strict=True):
            try:
                lines = objects_in(unit)
            except Damaged as error:
                damage.append((number, str(error)))
                continue
            for line in _one_by_one(lines):
                if (job_id := job_id_in(line)) and (request := request_in(line)):
                    read_request(request, facts := Facts())
                    if asked.setdefault(job_id, distinct.setdefault(repr(facts), facts)) != facts:
                        damage.append((number, f"an earlier request has the id {job_id}; check one job at a time"))
    return bool(distinct)


def _one_by_one(objects: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Anthropic's requests are sent as one object that lists them."""
    return [each for value in objects for each in items(value.get("requests")) or [value] if type(each) is dict]
