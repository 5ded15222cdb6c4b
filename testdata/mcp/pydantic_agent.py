"""A Pydantic AI agent behind the proxy. Its model makes the calls on standard input, and repeats what it is told."""

import asyncio
import json
import sys

from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

calls = json.load(sys.stdin)["calls"]
told = []


def script(messages, info):
    if len(messages) > 1:
        told.append(str(messages[-1].parts[0].content))
    if calls:
        call = calls.pop(0)
        return ModelResponse(parts=[ToolCallPart(call["name"], call["arguments"])])
    tools = [tool.name for tool in info.function_tools]
    return ModelResponse(parts=[TextPart(json.dumps({"tools": tools, "told": told}))])


model = FunctionModel(script)

proxy = StdioTransport("bridle", ["proxy", "--config", "proxy.yaml"])
agent = Agent(model, toolsets=[MCPToolset(proxy, tool_error_behavior="failed")])

print(asyncio.run(agent.run("Read the runbook.")).output)
