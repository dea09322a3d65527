"""An agent with one tool in each framework, at its default retry settings.

Each module has `ways(url)`, which maps a name to a function that runs the agent once.
"""

PROMPT = "Refactor app.py."
CAP = 64
tool_runs = []


def search_replace(path: str = "", search: str = "", replacement: str = "") -> str:
    """Replace text in a file.

    Args:
        path: The file.
        search: The text to find.
        replacement: What to put in its place.
    """
    tool_runs.append(path)
    return "done"


async def drain(events):
    return [event async for event in events]
