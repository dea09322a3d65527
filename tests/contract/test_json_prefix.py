import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_finish_reason.contract.json_prefix import is_unfinished

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8)


@given(st.dictionaries(st.text(), VALUES, max_size=3), st.booleans(), st.sampled_from([None, 1]))
def test_every_proper_prefix_of_an_object_is_unfinished(value, ascii_only, indent):
    text = json.dumps(value, ensure_ascii=ascii_only, indent=indent)
    assert [end for end in range(len(text) + 1) if not is_unfinished(text[:end])] == [0, len(text)]


@pytest.mark.parametrize(
    "text",
    [
        *("", "  ", "12", '"\\ud83d"', '{"op": lst"}', "{'a': 1", '{"a": 1}}', '{"a": 1} {', '{"a": tx', '{"a" 1'),
        *('{"a": 1,}', "[1,]", '{"a": 01', '{"a": "\\x', '{"a": 1.e', "{a", "hello", '{"a": "\n', "[" * 10**5 + "}"),
    ],
    ids=lambda text: text[:20],
)
def test_whole_or_malformed_text_is_not_unfinished(text):
    assert not is_unfinished(text)
