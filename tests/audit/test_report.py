from datetime import datetime, timedelta
from html.parser import HTMLParser

import pytest
from audit.samples import CUT, incident, record, save

from otel_finish_reason.audit import check
from otel_finish_reason.audit.report import report
from otel_finish_reason.audit.scan.source import Source

HOSTILE = "\"'><script>alert(1)</script><img src=x onerror=alert(1)>{{7*7}}\x1b[2J\u202e\ud800"


class Page(HTMLParser):
    def __init__(self, folder, rows, name="audit.jsonl", by=()):
        super().__init__()
        self.tags, self.attributes, self.titles, self.text = set(), set(), [], ""
        self.html, _ = report(Source(paths=save(folder, rows, name)), by=by)
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)
        self.titles += [value for name, value in attributes if name == "title"]

    def handle_data(self, data):
        self.text += data


def test_the_page_shows_time_caps_cut_runs_violations_and_moves(tmp_path):
    rows = [
        record(ended_at="2026-09-16T14:00:10Z"),
        record(**CUT, parent_run_id="run_19", tool_call_open=True, ended_at="2026-09-16T16:00:20+02:00"),
        record(ended_at="2026-09-16T15:00:00Z", truncated="no", span_id="odd"),
        record(ended_at="yesterday"),
    ]
    page = Page(tmp_path, rows)
    assert {"2026-09-16 14:00, cut 1, stop 1", "2026-09-16 15:00, stop 1", "39 to 41 tokens: 3 whole, 0 cut"} < {
        *page.titles
    }
    for words in (
        "run_19",
        "tool call left open",
        "bad truncated 'no'",
        "audit.jsonl:3",
        "Raise the cap",
        "of a time: 1",
    ):
        assert words in page.text


def test_the_page_leads_with_how_many_where_since_when_and_the_cap(tmp_path):
    rows = incident()
    cuts = [row for row in rows if row["truncated"]]
    cap = check(save(tmp_path, rows)).slots["summary"].budget.suggested_cap
    text = Page(tmp_path, rows).text
    since = f"to {len(cuts) / 6:.1f}% at {cuts[0]['ended_at'][:-1].replace('T', ' ')} UTC"
    marks = [
        f"{len(cuts)} of 3600 replies were cut",
        "summary",
        "Rose from 0%",
        since,
        f"{cap}, up from 256",
        "Next moves",
    ]
    assert [text.index(mark) for mark in marks] == sorted(text.index(mark) for mark in marks)
    assert "service.version=1.5" in Page(tmp_path, rows, by=["service.version"]).text


@pytest.mark.parametrize(
    ("changes", "tone"),
    [
        ({}, "good"),
        (CUT | {"expected": True}, "good"),
        (CUT, "bad"),
        ({"max_tokens": "9"}, "bad"),
        ({"finish_reason": "unknown"}, "warn"),
        ({"finish_reason": "content_filter"}, "warn"),
    ],
)
def test_the_page_is_green_only_when_nothing_needs_doing(tmp_path, changes, tone):
    html = Page(tmp_path, [record(), record(**changes)]).html
    assert (f'<h1 class="{tone}">' in html, 'class="good"' in html) == (True, tone == "good")


def test_hostile_text_stays_text_and_nothing_is_fetched(tmp_path):
    texts = ("span_id", "parent_run_id", "model_slot", "ended_at", "native_finish_reason", "error_type", "max_tokens")
    rows = [record(**CUT, **dict.fromkeys(texts, HOSTILE), violations=[HOSTILE]), record(finish_reason=HOSTILE)]
    page = Page(tmp_path, rows, '"><img src=x>.jsonl')
    assert not page.tags & {"script", "img", "link", "a", "iframe"}
    assert page.attributes <= {
        "lang",
        "charset",
        "name",
        "content",
        "http-equiv",
        "class",
        "style",
        "title",
        "role",
        "aria-label",
    }
    assert "<script>alert(1)</script><img src=x onerror=alert(1)>{{7*7}}\\x1b[2J\\u202e\\ud800" in page.text
    assert page.html.replace("\n", "").isprintable()
    assert "url(" not in page.html


def test_the_page_stays_small_and_lists_the_latest_cuts(tmp_path):
    start = datetime(2020, 1, 1)
    rows = [
        record(**CUT, parent_run_id=f"run_{n}.", ended_at=f"{start + timedelta(hours=n):%FT%TZ}", prompt_tokens=-1)
        for n in range(5000)
    ]
    page = Page(tmp_path, rows)
    assert len(page.html) < 50_000
    assert ("run_4999." in page.text, "run_4950." in page.text, "run_4949." in page.text) == (True, True, False)


def test_times_at_the_ends_of_the_calendar_are_drawn(tmp_path):
    page = Page(tmp_path, [record(ended_at="0001-01-01T00:00:00+10:00"), record(ended_at="9999-12-31T23:59:59-10:00")])
    assert sum("stop 1" in title for title in page.titles) == 2
