"""Write greedy replies of a small local model as JSON lines, for `looping_errors.py`. Needs torch and transformers.

usage: greedy_replies.py FILE

Each reply runs to twice the cap at which it is judged, so that what a higher cap would have bought is known.
"""

import json
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CAP = 256
BATCH = 32
TASKS = (
    "Write a long story about {}.",
    "List 100 facts about {}.",
    "Write a long poem about {}.",
    "Write a Python program that keeps track of {}, with tests.",
    "Make a Markdown table with 40 rows about {}.",
    "Give me a JSON array of 50 objects about {}.",
    "Explain in detail, step by step, the history of {}.",
    "Schreibe einen langen Aufsatz auf Deutsch über: {}.",
)
TOPICS = ("tides", "railways", "bees", "chess", "volcanoes", "libraries", "bread", "satellites")


def main() -> None:
    torch.set_num_threads(1)
    tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    chats = [[{"role": "user", "content": task.format(topic)}] for topic in TOPICS for task in TASKS]
    with open(sys.argv[1], "w") as file:
        for start in range(0, len(chats), BATCH):
            prompts = tokenizer.apply_chat_template(
                chats[start : start + BATCH], add_generation_prompt=True, padding=True, return_tensors="pt"
            )
            output = model.generate(**prompts, max_new_tokens=2 * CAP, do_sample=False)
            for tokens in output[:, prompts["input_ids"].shape[1] :].tolist():
                ended = tokenizer.eos_token_id in tokens
                if ended:
                    tokens = tokens[: tokens.index(tokenizer.eos_token_id)]
                if len(tokens) > CAP:
                    reply = {"cut": tokenizer.decode(tokens[:CAP]), "longer": tokenizer.decode(tokens), "ended": ended}
                    print(json.dumps(reply), file=file, flush=True)


if __name__ == "__main__":
    main()
