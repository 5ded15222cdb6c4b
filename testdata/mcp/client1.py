"""Runs the job on standard input with version 1 of the official Python client."""

import asyncio
import json
import sys

import httpx
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client


async def main(job):
    if job["url"]:
        http = httpx.AsyncClient(headers={"Authorization": f"Bearer {job['token']}"})
        transport = streamable_http_client(job["url"], http_client=http)
    else:
        transport = stdio_client(StdioServerParameters(command=job["command"][0], args=job["command"][1:]))
    async with transport as streams, ClientSession(*streams[:2]) as client:
        await client.initialize()
        tools = [tool.name for tool in (await client.list_tools()).tools]
        results = [await client.call_tool(call["name"], call["arguments"]) for call in job["calls"] or []]
    print(json.dumps({"tools": tools, "results": [r.model_dump(mode="json", by_alias=True) for r in results]}))


asyncio.run(main(json.load(sys.stdin)))
