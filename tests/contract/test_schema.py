import json
from importlib.resources import files

import jsonschema

from otel_finish_reason.contract.record import json_schema
from support.rig import chat

ARTICLE_KEYS = [
    *("span_type", "span_id", "parent_run_id", "model_slot", "finish_reason", "max_tokens", "output_tokens"),
    *("prompt_tokens", "truncated", "tool_call_open", "text_sha256", "ended_at"),
]


def test_the_published_schema_is_the_record_types():
    published = json.loads((files("otel_finish_reason") / "record.schema.json").read_text())
    assert published == json_schema()
    jsonschema.Draft202012Validator.check_schema(published)
    assert published["required"] == ARTICLE_KEYS


def test_a_record_starts_with_the_twelve_keys_even_where_nothing_is_known(rig):
    rig.emit(chat(None, None, None))
    assert list(rig.record)[:12] == ARTICLE_KEYS
    assert None not in list(rig.record.values())[12:]
    assert rig.record["parent_run_id"] == rig.record["trace_id"]
    assert rig.record["ended_at"].endswith("Z")
