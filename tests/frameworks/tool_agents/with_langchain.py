from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI

from . import CAP, PROMPT, drain, search_replace


def ways(url):
    openai = ChatOpenAI(model="gpt-4o-mini", base_url=f"{url}/v1", max_tokens=CAP, stream_usage=True)
    agents = {
        "openai": create_agent(openai, [search_replace]),
        "anthropic": create_agent(
            ChatAnthropic(model="claude-haiku-4-5", base_url=url, max_tokens=CAP), [search_replace]
        ),
    }
    task = {"messages": [{"role": "user", "content": PROMPT}]}
    retrying = create_agent(openai, [search_replace], middleware=[ModelRetryMiddleware(initial_delay=0.01)])
    found = {"retry middleware": lambda: retrying.invoke(task)}
    for name, agent in agents.items():
        found[f"{name}, sync, whole"] = lambda agent=agent: agent.invoke(task)
        found[f"{name}, sync, streamed"] = lambda agent=agent: list(agent.stream(task, stream_mode="messages"))
        found[f"{name}, async, whole"] = lambda agent=agent: agent.ainvoke(task)
        found[f"{name}, async, streamed"] = lambda agent=agent: drain(agent.astream(task, stream_mode="messages"))
    return found
