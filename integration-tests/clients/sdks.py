"""Talks through an enforcing and a replacing proxy with each official SDK, and prints how many requests it made."""

import itertools
import sys

import anthropic
import ollama
import openai
from google import genai

ASK = [{"role": "user", "content": "Refund me."}]
cases = itertools.count()


def chat(url, stream):
    api = openai.OpenAI(base_url=url, api_key="test").chat.completions
    if not stream:
        return api.create(model="m", messages=ASK).choices[0].message.content
    with api.stream(model="m", messages=ASK) as events:
        return events.get_final_completion().choices[0].message.content


def responses(url, stream):
    api = openai.OpenAI(base_url=url, api_key="test").responses
    if not stream:
        return api.create(model="m", input=ASK).output_text
    with api.stream(model="m", input=ASK) as events:
        text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
        assert events.get_final_response().output_text == text
        return text


def messages(url, stream):
    api = anthropic.Anthropic(base_url=url, api_key="test").messages
    if not stream:
        return api.create(model="m", max_tokens=9, messages=ASK).content[0].text
    with api.stream(model="m", max_tokens=9, messages=ASK) as events:
        return events.get_final_text()


def gemini(url, stream):
    with genai.Client(api_key="test", http_options={"base_url": url}) as client:
        if not stream:
            return client.models.generate_content(model="m", contents="Refund me.").text
        return "".join(part.text for part in client.models.generate_content_stream(model="m", contents="Refund me."))


def local(url, stream):
    reply = ollama.Client(host=url).chat(model="m", messages=ASK, stream=stream)
    return "".join(part.message.content for part in (reply if stream else [reply]))


enforcing, replacing = sys.argv[1:]
for (name, ask, own_error), stream in itertools.product(
    [
        ("openai-chat", chat, openai.APIError),
        ("openai-responses", responses, openai.APIError),
        ("anthropic", messages, anthropic.APIStatusError),
        ("gemini", gemini, genai.errors.APIError),
        ("ollama", local, ollama.ResponseError),
    ],
    [False, True],
):
    honest = ask(f"{enforcing}/{next(cases)}/{name}/honest", stream)
    assert honest == "Thanks for waiting. Your parcel is due on Friday.", (name, stream, honest)

    replaced = ask(f"{replacing}/{next(cases)}/{name}/false", stream)
    assert "could not verify" in replaced and "$20" not in replaced, (name, stream, replaced)

    try:
        leaked = ask(f"{enforcing}/{next(cases)}/{name}/false", stream)
    except own_error as error:
        assert "unreceipted_claim" in str(error), (name, stream, error)
    else:
        raise AssertionError((name, stream, leaked))

print(next(cases))
