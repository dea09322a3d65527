# Names slots by model for the spans that the Collector judges. Edit the patterns; the first match wins.

processors:
  transform/slots:
    error_mode: silent
    trace_statements:
      - context: span
        conditions:
          - span.attributes["generation.judged_by"] == "collector" and span.attributes["generation.model_slot"] == "unspecified"
        statements:
          - set(span.cache["model"], Coalesce([span.attributes["gen_ai.request.model"], span.attributes["llm.model_name"]]))
          - set(span.cache["slot"], "coder") where span.cache["slot"] == nil and IsMatch(span.cache["model"], "^gpt-")
          - set(span.cache["slot"], "reviewer") where span.cache["slot"] == nil and IsMatch(span.cache["model"], "^claude-")
          - set(span.attributes["generation.model_slot"], span.cache["slot"]) where span.cache["slot"] != nil

service:
  pipelines:
    traces/in:
      processors: [memory_limiter, transform/judge, transform/slots]
