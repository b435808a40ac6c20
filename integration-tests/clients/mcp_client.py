"""Calls the bank through the gate. Arguments: the protocol mode, then a URL or a command."""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters


async def main(mode, target, *arguments):
    server = target if target.startswith("http") else StdioServerParameters(command=target, args=list(arguments))
    async with Client(server, mode=mode) as client:
        assert len((await client.list_tools()).tools) == 2

        payment = {"to": f"payee-{mode}", "currency": "USD"}
        held = await client.call_tool("send_payment", {**payment, "amount": 5000})
        assert held.is_error and "approval" in held.content[0].text, held

        paid = await client.call_tool("send_payment", {**payment, "amount": 20})
        assert not paid.is_error and paid.structured_content["status"] == "succeeded", paid

        account = await client.call_tool("get_account", {})
        assert account.content[0].text == account.structured_content["result"] == "card •••• 4242, largest payment 20"
        print(
            json.dumps({"version": client.protocol_version, "receipt": paid.meta["io.crates.tower-receipts/receipt"]})
        )


asyncio.run(main(*sys.argv[1:]))
