"""Ollama never answers from part of a prompt. The real program is in `tests/acceptance`."""

import openai
import pytest

from tests.support.deployment import ADMIN_TOKEN
from tests.support.driver import outcomes, task
from tests.support.ollama import CONTEXT_TOKENS, ollama
from tests.support.provider import answer, error, reply

TOO_LONG = "a " * 5000
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
ABILITIES = {"local:phi": {"images": True}}


@pytest.fixture(autouse=True)
def serving(provider):
    provider.serve_local("phi", ollama=True)


@pytest.fixture
def chat(deploy):
    deployment = deploy(keys=(), config={"abilities": ABILITIES})
    url = f"{deployment.serve().url}/v1"
    with openai.OpenAI(base_url=url, api_key=ADMIN_TOKEN, max_retries=0) as client:
        yield client.chat.completions


def said(role, content, **fields):
    return {"role": role, "content": content} | fields


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", ["local", "mine"])
def test_a_prompt_that_does_not_fit_goes_to_the_next_rung(deploy, provider, name, stream):
    provider.listings["mine/api/tags"] = provider.listings["local/api/tags"]
    provider.always(name, ollama("Hello", " there"))
    config = {
        "providers": {name: {"base_url": f"{provider.url}/{name}/v1", "stream": stream}},
        "models": {"first": {"chain": [f"{name}:phi", "glm:glm-5.1"]}},
    }
    driver = deploy(config=config).in_process()
    assert driver.ask("first").result["output"] == "Hello there"
    assert outcomes(driver.ask("first", context=TOO_LONG)) == ["too_long", "ok"]
    planned = driver.run_plan(task("a", model="first") | {"description": TOO_LONG})
    assert outcomes(planned) == ["too_long", "ok"]


def test_with_no_next_rung_the_error_says_what_to_raise(deploy, provider):
    provider.always("local", ollama("I saw only the end"))
    run = deploy(keys=()).in_process().ask("local", context=TOO_LONG)
    assert (run.status, outcomes(run)) == ("failed", ["too_long"])
    assert "OLLAMA_CONTEXT_LENGTH" in run.error.message


@pytest.mark.parametrize("words", [["word "] * CONTEXT_TOKENS, ["<think>", *[" hm"] * 5000]])
def test_an_answer_that_fills_the_context_is_not_asked_for_again(deploy, provider, words):
    provider.always("local", ollama(*words))
    run = deploy(keys=()).in_process().ask("local", max_tokens=32_000)
    assert outcomes(run) == ["too_long"]
    assert "do not both fit" in run.error.message


@pytest.mark.parametrize("stream", [False, True])
def test_a_chat_whose_history_does_not_fit_is_an_error(chat, provider, stream):
    provider.always("local", ollama("I saw only the end"))
    messages = [said("user", TOO_LONG), said("assistant", "Yes."), said("user", "And?")]
    with pytest.raises(openai.APIStatusError, match="OLLAMA_CONTEXT_LENGTH"):
        chat.create(model="local", messages=messages, stream=stream)


def test_a_chat_keeps_its_tools_images_and_options_both_ways(chat, provider):
    call = {"function": {"name": "weather", "arguments": {"city": "Oslo"}}}
    provider.always("local", ollama("One", " moment", thinking="Hmm.", tool_calls=[call]))
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    earlier = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    messages = [
        said("developer", "Be brief."),
        said("user", [{"type": "text", "text": "Where?"}, image]),
        said("assistant", None, tool_calls=[earlier]),
        said("tool", "Oslo", tool_call_id="c1"),
    ]
    asked = {"model": "local", "messages": messages, "tools": TOOLS, "max_completion_tokens": 9}
    asked |= {"stop": "END", "temperature": 0, "response_format": {"type": "json_object"}}
    with chat.stream(**asked, stream_options={"include_usage": True}) as events:
        replies = [events.get_final_completion(), chat.create(**asked)]

    for each in replies:
        message = each.choices[0].message
        assert (message.content, message.reasoning) == ("One moment", "Hmm.")
        assert message.tool_calls[0].function.arguments == '{"city": "Oslo"}'
        assert (each.choices[0].finish_reason, each.usage.completion_tokens) == ("tool_calls", 2)
    sent = provider.calls[0].body
    assert sent["messages"] == [
        said("system", "Be brief."),
        said("user", "Where?", images=["AAAA"]),
        said(
            "assistant",
            "",
            tool_calls=[{"id": "c1", "function": {"name": "look", "arguments": {}}}],
        ),
        said("tool", "Oslo", tool_call_id="c1", tool_name="look"),
    ]
    assert (sent["tools"], sent["format"]) == (TOOLS, "json")
    assert sent["options"] == {"temperature": 0, "stop": ["END"], "num_predict": 9}


def test_what_ollama_cannot_take_is_refused_and_not_left_out(chat, provider):
    file = {"type": "file", "file": {"file_data": "AAAA"}}
    with pytest.raises(openai.APIStatusError, match="only text, images and sound"):
        chat.create(model="local", messages=[said("user", [file])])
    assert provider.calls == []


def test_a_reply_that_ollama_gave_up_on_is_no_answer(deploy, provider):
    provider.always("local", reply({"message": {"content": "a a a a"}, "done": False}))
    assert set(outcomes(deploy(keys=()).in_process().ask("local"))) == {"broken_reply"}


def test_effort_is_dropped_for_a_model_that_cannot_think(deploy, provider):
    refusal = reply({"error": '"phi" does not support thinking'}, 400)
    provider.on("local", refusal, ollama("Four"))
    assert deploy(keys=()).in_process().ask("local", effort="low").result["output"] == "Four"
    assert [call.body.get("think") for call in provider.calls] == ["low", None]


@pytest.mark.parametrize(
    "tags", [reply({"models": [{"name": "phi"}], "data": [{"id": "phi"}]}), error(404), error(500)]
)
def test_another_server_is_called_as_usual(deploy, provider, tags):
    provider.list_models("local/v1", "phi")
    provider.listings["local/api/tags"] = tags
    provider.on("local", answer("Four"))
    assert deploy(keys=()).in_process().ask("local").result["output"] == "Four"
