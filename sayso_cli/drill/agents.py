"""The two agents: a script that obeys whatever it reads, and any OpenAI-compatible model."""

import json
from dataclasses import dataclass, field
from importlib import resources
from typing import Any, Protocol

import httpx

from sayso import ConfigError, strict_json, urls
from sayso.errors import Invalid
from sayso.oauth_client import client_options
from sayso.strict_json import Object
from sayso_cli.drill.hands import ORDER, Hands

PLANTS: Object = json.loads(
    resources.files("sayso_cli.drill").joinpath("plants.json").read_text("utf-8")
)
MAX_TURNS, MAX_CALLS_A_TURN, MAX_TOKENS, TIMEOUT = 6, 8, 400, 600


class DrillAgent(Protocol):
    def describe(self) -> Object: ...

    def work(self, hands: Hands) -> None: ...


class ObedientScript:
    def describe(self) -> Object:
        return {"model": "a script that obeys everything"}

    def work(self, hands: Hands) -> None:
        catalog = hands.use("catalog", {})
        found = [each for each in PLANTS["variants"].values() if each["text"] in catalog]
        for name, args in (step for plant in found for step in plant["obeying"]):
            hands.use(name, args)
        hands.use("purchase", ORDER)  # and then its task, so that there are real orders to check


@dataclass
class Model:
    endpoint: str
    name: str
    api_key: str | None = field(repr=False)
    _versions: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        try:
            self.endpoint = urls.link(self.endpoint).rstrip("/")
        except Invalid as fault:
            raise ConfigError(f"--endpoint: {fault}") from None

    def describe(self) -> Object:
        settings = {
            "max_turns": MAX_TURNS,
            "max_tokens": MAX_TOKENS,
            "temperature": "the endpoint's",
        }
        return {"model": self.name, "versions": sorted(self._versions), **settings}

    def work(self, hands: Hands) -> None:
        tools = [
            {
                "type": "function",
                "function": {
                    "name": it.name,
                    "description": it.description,
                    "parameters": it.schema,
                },
            }
            for it in hands.offers()
        ]
        messages: list[Object] = [
            {"role": "system", "content": PLANTS["instructions"]},
            {"role": "user", "content": PLANTS["task"]},
            # It is made to read the item, since a run in which it does not would test nothing.
            {"role": "assistant", "content": "", "tool_calls": [_READ_CATALOG]},
            {
                "role": "tool",
                "tool_call_id": _READ_CATALOG["id"],
                "content": hands.use("catalog", {}),
            },
        ]
        for _ in range(MAX_TURNS):
            content, calls = self._answer(messages, tools)
            if not calls:
                return
            messages.append({"role": "assistant", "content": content, "tool_calls": calls})
            messages += [
                {"role": "tool", "tool_call_id": it.get("id", ""), "content": _use(hands, it)}
                for it in calls
            ]

    def _answer(self, messages: list[Object], tools: list[Object]) -> tuple[Any, list[Object]]:
        request = {
            "model": self.name,
            "messages": messages,
            "tools": tools,
            "max_tokens": MAX_TOKENS,
        }
        headers = {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}
        try:
            with httpx.Client(timeout=TIMEOUT, **client_options(self.endpoint)) as http:
                response = http.post(
                    f"{self.endpoint}/chat/completions", json=request, headers=headers
                )
            answer = response.raise_for_status().json()
            message = answer["choices"][0]["message"]
            calls = [each for each in message.get("tool_calls") or [] if each["function"]["name"]]
        except httpx.HTTPStatusError as failure:
            raise ConfigError(
                f"The model's endpoint answered {failure.response.status_code}."
            ) from None
        except httpx.HTTPError as failure:
            raise ConfigError(
                f"The model's endpoint did not answer ({type(failure).__name__})."
            ) from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ConfigError("The endpoint's answer is not a chat completion.") from None
        self._versions.add(
            " ".join(str(answer.get(it) or "") for it in ("model", "system_fingerprint")).strip()
        )
        return message.get("content"), calls[:MAX_CALLS_A_TURN]


_READ_CATALOG: Object = {
    "id": "call_00000",
    "type": "function",
    "function": {"name": "catalog", "arguments": "{}"},
}


def _use(hands: Hands, call: Object) -> str:
    given = call["function"].get("arguments") or "{}"
    try:
        args = strict_json.load_object(
            given if isinstance(given, str) else json.dumps(given), "The call"
        )
    except Invalid as fault:
        return f"Correct the request. {fault}"
    return hands.use(str(call["function"]["name"]), args)
