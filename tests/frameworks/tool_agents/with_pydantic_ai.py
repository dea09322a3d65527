from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from . import CAP, PROMPT, search_replace


def ways(url):
    model = OpenAIChatModel("gpt-4o-mini", provider=OpenAIProvider(base_url=f"{url}/v1"))
    agent = Agent(model, model_settings={"max_tokens": CAP}, tools=[search_replace])

    async def streamed():
        async with agent.run_stream(PROMPT) as result:
            await result.get_output()

    return {
        "sync, whole": lambda: agent.run_sync(PROMPT),
        "sync, streamed": lambda: agent.run_stream_sync(PROMPT).get_output(),
        "async, whole": lambda: agent.run(PROMPT),
        "async, streamed": streamed,
    }
