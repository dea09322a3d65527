from google import genai

from . import CAP, PROMPT, drain, search_replace


def ways(url):
    client = genai.Client(http_options={"base_url": url})
    task = {"model": "gemini-2.5-flash", "config": {"max_output_tokens": CAP, "tools": [search_replace]}}

    async def streamed():
        return await drain(await client.aio.chats.create(**task).send_message_stream(PROMPT))

    return {
        "sync, whole": lambda: client.chats.create(**task).send_message(PROMPT),
        "sync, streamed": lambda: list(client.chats.create(**task).send_message_stream(PROMPT)),
        "async, whole": lambda: client.aio.chats.create(**task).send_message(PROMPT),
        "async, streamed": streamed,
    }
