"""Audit every call from its span alone, while only one trace in a hundred is exported.

A span that the sampler drops never reaches a processor. This sampler has it recorded, and still not exported.
"""

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import Decision, ParentBasedTraceIdRatio, SamplingResult

from otel_finish_reason import FinishReasonProcessor


class RecordTheRest(ParentBasedTraceIdRatio):
    def should_sample(self, parent_context, trace_id, name, kind=None, attributes=None, *args, **kwargs):
        result = super().should_sample(parent_context, trace_id, name, kind, attributes, *args, **kwargs)
        if result.decision is Decision.DROP:
            return SamplingResult(Decision.RECORD_ONLY, attributes, result.trace_state)
        return result


provider = TracerProvider(sampler=RecordTheRest(0.01))
provider.add_span_processor(FinishReasonProcessor(audit="generations.jsonl"))

attributes = {"gen_ai.operation.name": "chat", "gen_ai.response.finish_reasons": ["length"]}
provider.get_tracer("app").start_span("chat", attributes=attributes).end()
