"""Asks the rule server for a task's rules. Arguments: the protocol mode, then a URL or a command."""

import asyncio
import sys

from mcp import Client, StdioServerParameters


async def main(mode, target, *arguments):
    server = target if target.startswith("http") else StdioServerParameters(command=target, args=list(arguments))
    async with Client(server, mode=mode) as client:
        assert "report_failure" in [tool.name for tool in (await client.list_tools()).tools]
        matching = await client.call_tool("get_matching_rules", {"task": "Ship order 7"})
        print(*[rule["id"] for rule in matching.structured_content["result"]])


asyncio.run(main(*sys.argv[1:]))
