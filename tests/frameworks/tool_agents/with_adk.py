import os
from uuid import uuid4

from google.adk.agents import Agent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.runners import InMemoryRunner
from google.genai import types

from . import CAP, PROMPT, drain, search_replace


def ways(url):
    os.environ["GOOGLE_GEMINI_BASE_URL"] = url
    settings = types.GenerateContentConfig(max_output_tokens=CAP)

    def run(method, mode):
        agent = Agent(name="coder", model="gemini-2.5-flash", tools=[search_replace], generate_content_config=settings)
        runner = InMemoryRunner(agent)
        runner.auto_create_session = True
        return getattr(runner, method)(
            user_id="user",
            session_id=uuid4().hex,
            new_message=types.UserContent(PROMPT),
            run_config=RunConfig(streaming_mode=mode),
        )

    found = {}
    for name, mode in (("whole", StreamingMode.NONE), ("streamed", StreamingMode.SSE)):
        found[f"sync, {name}"] = lambda mode=mode: list(run("run", mode))
        found[f"async, {name}"] = lambda mode=mode: drain(run("run_async", mode))
    return found
