"""Print the tables in docs/libraries.md. It needs `uv`, which makes an environment for each library.

python tools/library_table.py
"""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

PROJECT = Path(__file__).parents[1]
sys.path.insert(0, str(PROJECT / "tests"))

from opentelemetry.sdk.trace import SpanLimits, TracerProvider  # noqa: E402

from support import corpus, mock_provider  # noqa: E402
from support.rig import Rig  # noqa: E402

APIS = {
    "openai_chat": "OpenAI chat",
    "openai_responses": "Responses",
    "anthropic": "Anthropic",
    "gemini": "Gemini",
    "bedrock": "Bedrock",
    "ollama": "Ollama",
}
SDKS = ["openai", "anthropic", "google-genai", "boto3", "ollama"]


def family(prefix, version, *names, beside=()):
    """Return the packages and the instrumentors of one family, from (package, module, class) triples."""
    packages = [f"{prefix}-instrumentation-{package}{version}" for package, _, _ in names] + list(beside)
    return packages, [f"{prefix}.instrumentation.{module}:{name}Instrumentor" for _, module, name in names]


def common(gemini):
    names = ("OpenAI", "Anthropic", "Bedrock", "Ollama")
    return (*((name.lower(), name.lower(), name) for name in names), gemini)


LIBRARIES = {
    "No instrumentation": ([], []),
    "OpenTelemetry GenAI 1.3b0": family(
        "opentelemetry",
        "==1.3b0",
        ("genai-openai", "genai.openai", "OpenAI"),
        ("genai-anthropic", "genai.anthropic", "Anthropic"),
        ("genai-bedrock", "genai.bedrock", "Bedrock"),
        ("google-genai", "google_genai", "GoogleGenAiSdk"),
        beside=["google-genai<3"],
    ),
    "OpenLLMetry 0.62.4": family(
        "opentelemetry", "==0.62.4", *common(("google-generativeai", "google_generativeai", "GoogleGenerativeAi"))
    ),
    "OpenInference, newest": family("openinference", "", *common(("google-genai", "google_genai", "GoogleGenAI"))),
    "OpenLIT 1.45.0": (["openlit==1.45.0"], ["openlit"]),
}


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def live_table():
    header("Library", *APIS.values())
    with mock_provider.serving() as url:
        for name, (packages, instrumentors) in LIBRARIES.items():
            wanted = [f"--with={package}" for package in (*SDKS, *packages)]
            python = ["uv", "run", "-q", "--isolated", "--no-project", f"--with-editable={PROJECT}", *wanted, "python"]
            worker = [str(PROJECT / "tools" / "library_worker.py"), url, *instrumentors]
            done = subprocess.run([*python, *worker], stdout=subprocess.PIPE, check=True)
            found = json.loads(done.stdout.splitlines()[-1])
            row(name, *("{spans} → {replies} of {cut}".format(**found[api]) for api in APIS))


def captured_tables():
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for number, case in enumerate(corpus.cases()):
            provider = TracerProvider(shutdown_on_exit=False, span_limits=SpanLimits(max_span_attributes=1024))
            rig = Rig(Path(folder, str(number)), provider=provider)
            corpus.replay(case["spans"], provider)
            provider.shutdown()
            results.append((case, rig.records))
    cuts = defaultdict(lambda: [0, 0, 0])
    for case, records in results:
        if case["truth"].get("truncated"):
            reasons = [span["attributes"].get("gen_ai.response.finish_reasons") for span in case["spans"]]
            seen = (True, any("length" in (each or ()) for each in reasons), any(r["truncated"] for r in records))
            for name in (case["case"].partition("/")[0], "~all"):
                cuts[name] = [total + one for total, one in zip(cuts[name], seen, strict=True)]
    header("Set-up", "Cut calls", "Query for `length`", "Processor")
    for name in sorted(cuts):
        row(name.lstrip("~"), *cuts[name])
    header("Measure", "Held", "Share")
    for measure, (held, applied) in sorted(corpus.score(results).items()):
        row(f"`{measure}`", f"{held:,} of {applied:,}", f"{held / applied:.1%}")


if __name__ == "__main__":
    live_table()
    captured_tables()
