from strands import Agent, tool
from strands.models import BedrockModel
from strands.models.openai import OpenAIModel

from . import CAP, PROMPT, drain, search_replace


def ways(url):
    def bedrock(streaming):
        return BedrockModel(model_id="anthropic.claude-haiku", endpoint_url=url, max_tokens=CAP, streaming=streaming)

    models = {
        "openai, streamed": OpenAIModel(
            client_args={"base_url": f"{url}/v1"}, model_id="gpt-4o", params={"max_tokens": CAP}
        ),
        "bedrock, streamed": bedrock(True),
        "bedrock, whole": bedrock(False),
    }

    def agent(model):
        return Agent(model, tools=[tool(search_replace)], callback_handler=None)

    found = {}
    for name, model in models.items():
        found[f"{name}, sync"] = lambda model=model: agent(model)(PROMPT)
        found[f"{name}, async"] = lambda model=model: drain(agent(model).stream_async(PROMPT))
    return found
