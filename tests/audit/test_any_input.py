import json
import random
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest
from audit.any_input import read_every_way, seeds
from audit.samples import CUT, SPAN_FORMATS, chat_spans, console, jsonl, record, save
from audit.test_replies import JOBS
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_finish_reason.audit import check
from otel_finish_reason.audit.explain import explain
from otel_finish_reason.audit.scan.source import Source
from otel_finish_reason.contract.file_record import FileRecord

_TEXT = st.text(st.characters(), max_size=8)
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_TEXT, inner, max_size=2),
    max_leaves=3,
)
_CHANGES = st.dictionaries(st.sampled_from(FileRecord.__struct_fields__[1:]), _JSON, max_size=5)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(_CHANGES, _CHANGES)
def test_records_with_any_values(tmp_path_factory, one, other):
    read_every_way(tmp_path_factory.getbasetemp(), jsonl([record(**one), record(**CUT | other)]), page=True)


@pytest.mark.parametrize("number", range(len(seeds())))
def test_each_format_with_bytes_changed_dropped_or_repeated(tmp_path, number):
    seed, chance = seeds()[number], random.Random(number)
    for _ in range(30):
        start = chance.randrange(len(seed))
        end = max(start + chance.choice([-20, 0, 1, 5, len(seed)]), 0)
        read_every_way(tmp_path, seed[:start] + chance.randbytes(chance.randrange(2)) + seed[end:])


def with_a_value_replaced(value, chance, replacement):
    if not isinstance(value, (dict, list)) or not value or chance.random() < 0.15:
        return replacement
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    changed = value.copy()
    changed[key] = with_a_value_replaced(value[key], chance, replacement)
    return changed


_DOCUMENTS = [
    *(result for _, results, _ in JOBS.values() for result in results),
    *(json.loads(SPAN_FORMATS[form](chat_spans("length"))) for form in ("jaeger", "grafana", "json in snake case") * 3),
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(_DOCUMENTS), st.randoms(use_true_random=False), _JSON)
def test_results_and_downloads_with_any_value_anywhere(tmp_path_factory, document, chance, value):
    read_every_way(tmp_path_factory.getbasetemp(), jsonl([with_a_value_replaced(document, chance, value)]))


def test_text_that_spells_tars_mark_at_its_offset_is_no_archive(tmp_path):
    line = jsonl([{"note": "x" * 246 + "mustard", **record()}])
    assert (line[257:262], check(save(tmp_path, line)).generations) == (b"ustar", 1)


def test_deep_values_come_back_from_another_process(tmp_path):
    deep = b"[" * 800 + b"]" * 800
    span = console(chat_spans("DEEP")[:1])
    content = jsonl([record(prompt_tokens="DEEP")]) + span
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        found = explain(Source(paths=save(tmp_path, content.replace(b'"DEEP"', deep)), executor=executor))
    generations = [one for run in found.runs for one in run.generations]
    assert {(one.finish_reason, *one.violations) for one in generations} == {
        ("stop", "bad prompt_tokens [[]]"),
        ("unknown",),
    }
