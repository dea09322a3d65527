import httpx
import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

from otel_finish_reason import instrument, scope
from otel_finish_reason.sinks import metrics
from support.programs import command, run
from support.rig import chat
from support.wire import events, fetch


class Meters:
    def __init__(self):
        self._reader = InMemoryMetricReader()
        self.provider = MeterProvider([self._reader], shutdown_on_exit=False)

    def points(self, name):
        (resource,) = self._reader.get_metrics_data().resource_metrics
        found = [metric for library in resource.scope_metrics for metric in library.metrics if metric.name == name]
        return [point for metric in found for point in metric.data.data_points]

    def counts(self, name, *labels):
        return {tuple(point.attributes[label] for label in labels): point.value for point in self.points(name)}


@pytest.fixture
def meters():
    return Meters()


def test_the_counters_and_the_share_of_the_cap(make_rig, meters):
    rig = make_rig(meter_provider=meters.provider, provider=TracerProvider(resource=Resource({"service.name": "shop"})))
    with scope(slot="coder"):
        for attributes in (chat(output=16), chat(output=32), chat("length", output=64), chat("stop", output=64)):
            rig.emit(attributes)
    with scope(slot="router", expect_cut=True):
        rig.emit(chat("length", cap=1, output=1))
    calls = meters.counts("generation.calls", "slot", "reason")
    assert calls == {("coder", "stop"): 3, ("coder", "length"): 1, ("router", "length"): 1}
    assert meters.counts("generation.truncated.calls", "slot", "reason") == {
        ("coder", "stop"): 1,
        ("coder", "length"): 1,
    }
    (violating,) = meters.points("generation.violating.calls")
    assert dict(violating.attributes) == {
        "service.name": "shop",
        "slot": "coder",
        "reason": "stop",
        "judged_by": "processor",
        "counted_by": "service",
        "violation": "cap_without_length",
    }
    (share,) = meters.points("generation.cap.utilization")
    assert (share.count, share.sum, share.explicit_bounds[-1]) == (4, 2.75, 1.0)


def test_a_call_is_counted_once_whatever_the_sampler_and_however_many_processors(make_rig, meters):
    wire = make_rig(capture=True, meter_provider=meters.provider, provider=TracerProvider(sampler=ALWAYS_OFF))
    fetch(httpx, events("openai_chat", "length")[1])
    instrument(tracer_provider=wire.provider, slots={"other": "options"})
    wire = make_rig(capture=True, meter_provider=meters.provider)
    with wire.current("chat", chat("length", output=64)):
        fetch(httpx, events("openai_chat", "length")[1])
    assert meters.counts("generation.calls", "reason") == {("length",): 2}


def test_slots_past_the_limit_share_a_series(make_rig, meters, monkeypatch):
    monkeypatch.setattr(metrics, "MOST_SERIES", 3)
    rig = make_rig(meter_provider=meters.provider)
    for number in range(10):
        with scope(slot=number):
            rig.emit(chat())
    assert meters.counts("generation.calls", "slot") == {("0",): 1, ("1",): 1, ("2",): 1, ("(other)",): 7}


def test_a_slot_that_has_a_series_keeps_its_cuts_past_the_limit(make_rig, meters, monkeypatch):
    monkeypatch.setattr(metrics, "MOST_SERIES", 3)
    rig = make_rig(meter_provider=meters.provider)
    for slot, reason in [("coder", "stop"), *((number, "stop") for number in range(10)), *[("coder", "length")] * 5]:
        with scope(slot=slot):
            rig.emit(chat(reason))
    assert meters.counts("generation.truncated.calls", "slot") == {("coder",): 5}
    assert meters.counts("generation.calls", "slot", "reason")["coder", "length"] == 5


def test_the_global_provider_may_be_set_later():
    source = """
        from opentelemetry import metrics
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import InMemoryMetricReader
        from support.rig import Rig, chat

        early = Rig("/dev/null")
        metrics.set_meter_provider(MeterProvider([reader := InMemoryMetricReader()]))
        for rig in (early, Rig("/dev/null")):
            rig.emit(chat())
        (resource,) = reader.get_metrics_data().resource_metrics
        found = [each for scope in resource.scope_metrics for each in scope.metrics]
        print([each.data.data_points[0].value for each in found if each.name == "generation.calls"])
    """
    assert run(command(source)).stdout == "[2]\n"
