"""A Pydantic AI agent that buys boxes. Its call is deferred until a person decides.

The model is a script, so that no API key is needed. Name a real one in its place.
"""

import time

import pydantic_ai
from pydantic_ai import DeferredToolRequests, ModelMessage, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from sayso.adapters.pydantic_ai import tools
from sayso.agent import Agent

ORDER = {"supplier": "prov-0193", "lines": [{"sku": "EMP-5521", "quantity": 10}]}


def model(messages: list[ModelMessage], _info: object) -> ModelResponse:
    if (last := messages[-1].parts[-1]).part_kind == "tool-return":
        return ModelResponse([TextPart(str(last.content))])
    return ModelResponse([ToolCallPart("purchase", ORDER, "1")])


buyer = pydantic_ai.Agent(
    FunctionModel(model), tools=tools(Agent.from_env()), output_type=[str, DeferredToolRequests]
)
result = buyer.run_sync("Restock the boxes.")
while isinstance(waiting := result.output, DeferredToolRequests):
    for each in waiting.metadata.values():
        print("Approve at", each["sayso"]["approval_uri"], flush=True)
    time.sleep(1)
    ask_again = waiting.build_results(approve_all=True)
    result = buyer.run_sync(message_history=result.all_messages(), deferred_tool_results=ask_again)
print(result.output)
