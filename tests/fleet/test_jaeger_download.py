"""What the real Jaeger gives for download holds the same calls as the spans that it was sent."""

from urllib.request import ProxyHandler, Request, build_opener

import pytest
from audit.samples import converted, otlp, protobuf, save, traced
from fleet.servers import eventually, fetch

from otel_finish_reason import FinishReasonProcessor
from support import corpus


def send(jaeger, spans):
    request = Request(f"{jaeger.url}/v1/traces", protobuf(spans), {"Content-Type": "application/x-protobuf"})
    build_opener(ProxyHandler({})).open(request, timeout=60).close()


def calls(path):
    """Jaeger keeps a start and a duration in microseconds, so an end may move by one."""
    return {row["span_id"]: row | {"ended_at": row["ended_at"][:19]} for row in converted(path)}


@pytest.mark.parametrize("judged", [False, True], ids=["raw spans", "spans that the processor judged"])
def test_the_download_gives_the_records_of_the_spans(jaeger, tmp_path, judged):
    def work(provider):
        for case in corpus.cases()[::5]:
            corpus.replay(case["spans"], provider)

    spans = traced(work, *[FinishReasonProcessor()] * judged)
    send(jaeger, spans)
    url = f"http://127.0.0.1:{jaeger.ports[1]}/api/traces"
    download = eventually(
        lambda: fetch(url, service="agent", limit=10_000, start=1, end=2**52),
        lambda text: text.count('"operationName"') >= len(spans),
    )
    expected = calls(save(tmp_path, [otlp(spans)], "sent.json"))
    assert sum(row["truncated"] for row in expected.values()) > 20
    assert calls(save(tmp_path, download.encode(), "traces.json")) == expected
