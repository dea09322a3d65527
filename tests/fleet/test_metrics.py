"""The counters, and the rules and dashboard that read them."""

import json
import re

from fleet.otlp import chat, request, span
from fleet.servers import CONFIG, Prometheus, eventually, fetch

CALLS, TRUNCATED, VIOLATING = (f"generation_{kind}calls_total" for kind in ("", "truncated_", "violating_"))


def send_a_mix(collector):
    coder = {"generation.model_slot": "coder"}
    calls = [chat("stop", 12, coder), chat("length", 64, coder), chat("stop", 64, coder), chat([], 12)]
    collector.send(request([*calls, span({"langfuse.observation.type": "generation"}), span()]))


def test_calls_truncations_and_violations_are_counted_by_service_slot_and_reason(collector):
    send_a_mix(collector)
    collector.send(request([chat("length", 64)], service="other"))

    assert collector.reaches(6, CALLS) and collector.reaches(3, TRUNCATED) and collector.reaches(2, VIOLATING)
    assert collector.count(CALLS, service_name="agent", slot="coder", reason="stop") == 2
    assert collector.count(CALLS, slot="unspecified", reason="not_judged") == 1
    assert collector.count(TRUNCATED, service_name="other", reason="length") == 1
    assert collector.count(VIOLATING, slot="coder", reason="stop", violation="cap_without_length") == 1
    assert collector.count(VIOLATING, reason="unknown", violation="missing_finish_reason") == 1


def test_a_service_without_a_name_is_counted(collector):
    collector.send(request([chat()], service=None))
    assert collector.reaches(1, CALLS, service_name="unknown_service")


def test_labels_are_bounded_and_no_count_is_lost_to_the_bound(collector):
    collector.send(request([chat("length", 64, {"generation.model_slot": f"{n} {'x' * 500}"}) for n in range(2000)]))
    for pod in range(50):
        collector.send(request([chat()], service="pods", resource={"service.instance.id": f"pod-{pod}"}))

    assert collector.reaches(2050, CALLS)
    assert collector.reaches(2000, TRUNCATED)
    series = re.findall(f"^{CALLS}.*", collector.metrics(), re.MULTILINE)
    assert len(series) == 500 + 1 + 1  # The limit, the overflow and the second service.
    assert collector.count(CALLS, otel_metric_overflow="true") == 1500
    assert max(map(len, series)) < 400


def test_every_dashboard_query_returns_data_and_the_first_violation_alerts(need, collector, tmp_path):
    need("prometheus")
    send_a_mix(collector)
    assert collector.reaches(5, CALLS) and collector.reaches(2, TRUNCATED) and collector.reaches(2, VIOLATING)
    dashboard = json.loads((CONFIG / "grafana/dashboards/finish-reason.json").read_text())
    [variable] = dashboard["templating"]["list"]

    with Prometheus(tmp_path / "prometheus", collector) as prometheus:

        def values(expression):
            found = eventually(lambda: prometheus.query(expression.replace("$service", variable["allValue"])))
            return sorted(round(float(series["value"][1]), 2) for series in found)

        shown = {panel["title"]: values(target["expr"]) for panel in dashboard["panels"] for target in panel["targets"]}
        assert shown == {
            "Calls, last 10 minutes": [5],
            "Truncated": [2],
            "Unknown endings": [2],
            "Violations": [2],
            "Truncation rate over 10 minutes": [0, 0.67],
            "Unknown endings in 10 minutes": [0, 2],
            "Calls by reason in 10 minutes": [1, 1, 1, 2],
            "Violations in 10 minutes": [1, 1],
        }
        metric, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        choices = fetch(f"http://{prometheus.address}/api/v1/label/{label}/values", **{"match[]": metric})
        assert json.loads(choices)["data"] == ["agent"]
        assert values('ALERTS{alertname="GenerationContractViolated", alertstate="firing"}') == [1, 1]
