"""The cap, the number of choices and the model, in a request to any API."""

from __future__ import annotations

from typing import Any

import msgspec

from ..contract.facts import Facts, count, label
from .values import Fields, fields, skimmer

CAP_KEYS = (
    *("max_completion_tokens", "max_output_tokens", "max_tokens", "maxOutputTokens", "maxTokens", "num_predict"),
    *("max_new_tokens", "maxTokenCount", "max_gen_len", "max_tokens_to_sample", "n_predict", "num_output"),
)
_CHOICE_KEYS = ("n", "candidateCount", "candidate_count")
_GROUPS = (
    *("options", "generationConfig", "generation_config", "config", "inferenceConfig", "textGenerationConfig"),
    *("model_kwargs", "extra_body"),
)
_GROUP_KEYS = frozenset(_GROUPS)
_PROMPT_KEYS = ("messages", "prompt", "input", "contents")

skim_request = skimmer(
    dict.fromkeys((*CAP_KEYS, *_CHOICE_KEYS, *_GROUPS, "model", "model_name", "best_of", "anthropic_version"), Any)
    | dict.fromkeys(_PROMPT_KEYS, msgspec.Raw)
)
"""Decode a request without building its prompt."""


def read_request(request: Any, facts: Facts) -> None:
    """Fill in what `facts` lacks from a request's parameters."""
    if type(request) is not dict:
        return
    facts.model = facts.model or label(request.get("model") or request.get("model_name"))
    _read_settings(request, facts)
    if not _GROUP_KEYS.isdisjoint(request):
        for name in _GROUPS:
            if group := request.get(name):
                _read_settings(fields(group), facts)
    # OpenAI bills every candidate that `best_of` sampled, and returns only `n`.
    if "best_of" in request and (count(request["best_of"]) or 0) > (facts.choices or 1):
        facts.several_passes = True


def _read_settings(settings: Fields, facts: Facts) -> None:
    facts.max_tokens = facts.max_tokens or count(next(filter(None, map(settings.get, CAP_KEYS)), None))
    facts.choices = facts.choices or count(next(filter(None, map(settings.get, _CHOICE_KEYS)), None))
