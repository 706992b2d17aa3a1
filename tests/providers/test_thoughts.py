"""Thoughts that a server leaves in a reply's content are no part of the answer."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelyard.providers.thoughts import split_thoughts
from tests.support.driver import outcomes
from tests.support.provider import SPLIT_PLAN, answer

FORMS = [
    "<think>@</think>",
    "<think>\n@\n</think>\n\n",
    "<think> @ </think> ",
    "@\n</think>\n\n",
    "@</think>",
    "@ </think>\n",
    "<think>@</thinking>\n",
    "<think>@\n</think\n",
    "<think>@\n</ think>\n",
    "<think>@\n<\\think>\n",
    "<think>@\n<think>\n",
    "<think\n@\n</think>\n",
    "<think><think>@</think></think>\n",
    "<think></think>\n@\n</think>\n",
    "<think>@</think>\n<think>@</think>\n",
    "<think>@ I end with `</think>` here. @</think>\n",
    "<think>@ The tag </think> ends this. @</think>\n",
    '<think>@\n```json\n{"a":\n</think>\n',
    "<THINK>@</THINK>",
    "<thinking>@</thinking>\n",
    "<thought>@</thought>",
    "<reasoning>@</reasoning>",
    "<seed:think>@</seed:think>",
    "@</mm:think>",
    "[THINK]@[/THINK]",
    "◁think▷@◁/think▷",
    "<|channel>thought\n@<channel|>",
    "<|channel|>analysis<|message|>@<|end|><|start|>assistant<|channel|>final<|message|>",
]
ABOUT_TAGS = [
    "R1 wraps its reasoning in <think> and </think> tags.",
    "<think> and </think> wrap the reasoning, and the answer follows.",
    "<think> is the tag that opens the reasoning.",
    "</think> is the closing tag.",
    "Split the text at `</think>`\nand keep the rest.",
    "The reasoning ends at </think>\nWhat follows is the answer.",
    "Look for '</think>'. Keep what follows.",
    "The closing tag is:\n\n</think>\n\nKeep what follows it.",
    "A reply looks like this:\n\n<think>\nTwo and two.\n</think>\nFour.",
    "For example <think>Two and two.</think>Four is how it reads.",
    "Use this:\n```\nSome reasoning.\n</think>\nAnswer\n```\nThat is all.",
    '```python\nanswer = text.split("</think>")[-1]\n```',
    'answer = re.sub(r"<think>.*?</think>", "", text)',
    "Sample:\n\n    reasoning\n    </think>\n    Answer",
    "| Opens | Closes |\n|-|-|\n| <think> | </think> |\n| [THINK] | [/THINK] |",
    "The tags:\n- <think>\n- </think>\nBoth are tokens.",
    '{"tasks": [{"id": "a", "description": "Parse x.</think>Y correctly"}]}',
    "<root>\n<thought>One.</thought>\n<thought>Two.</thought>\n</root>",
    "推理以</think>结束。",
    "推論は<think>タグで始まり、</think>タグで終わります。",
    "It ends with **</think>** and then answers.",
    "It ends with <code></think></code> and then answers.",
    "1. <think>\n2. </think>\n3. The answer",
    "## </think>\nThis ends the reasoning.",
    "const a = () => (\n  <Think>\n  Hello\n  </Think>\n);",
    "--- a/chat.jinja\n+++ b/chat.jinja\n@@ -1,2 +1,2 @@\n </think>\n-a\n+b",
    "sed -e 's#.*</think>##' reply.txt",
    "<think>[\\s\\S]*?</think>\\s*",
    "> Done.</think>Four\n\nThat is a raw reply.",
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("said", ["Four.", '```json\n{"sum": 4}\n```', *ABOUT_TAGS[:1]])
def test_thoughts_end_where_the_answer_starts_however_they_are_marked(form, said):
    thoughts, kept = split_thoughts(form.replace("@", "Hmm, five? No.") + said)
    assert kept == said
    assert "Hmm, five? No." in thoughts


@pytest.mark.parametrize("text", ABOUT_TAGS)
def test_an_answer_about_such_tags_loses_nothing(text):
    assert split_thoughts(text) == ("", text)
    assert split_thoughts(f"<think>Hmm.</think>\n{text}") == ("Hmm.", text)
    assert split_thoughts(f"Hmm.\n</think>\n{text}") == ("Hmm.", text)


def test_code_that_was_asked_for_is_kept_though_it_has_no_fence():
    code = 'END = "</think>"\nSAMPLE = """\nplan</think>Four.\n"""'
    assert split_thoughts(code, lambda: "Write a test for </think>.") == ("", code)


@pytest.mark.parametrize(
    ("prompt", "text"),
    [
        ("Write a training sample.", "Question: 2+2?\n\n<think>\nAdd.\n</think>\n\nAnswer: 4"),
        ("Write Qwen's template.", "<|im_start|>assistant\n<think>\n\n</think>\n\n{%- endif %}"),
        ("Why do I see </think>?", "Raw output looks like\n\nSo 2+2.\n</think>\nFour."),
        ("In XML, give reasoning and verdict.", "<reasoning>Fine.</reasoning><verdict/>"),
    ],
)
def test_tags_that_are_part_of_what_was_asked_for_are_kept(prompt, text):
    assert split_thoughts(text, lambda: prompt) == ("", text)


def test_a_second_round_of_thought_and_a_surplus_tag_are_left_out():
    assert split_thoughts("Sure.\n<think>Five?</think>\nFour.") == ("Five?", "Sure.\nFour.")
    assert split_thoughts("<think>Five?</think>Four.</think>") == ("Five?", "Four.")


@given(
    st.lists(st.sampled_from([*FORMS, "<think>", "</think>", "`", "```\n", '"', " ", "\n", "@"]))
)
def test_every_word_is_in_the_thoughts_or_in_the_answer(pieces):
    first, *rest = "".join(pieces).split("@")
    words = [f"Word{number}." for number in range(len(rest))]
    text = first + "".join(word + piece for word, piece in zip(words, rest, strict=True))
    both = " ".join(split_thoughts(text))
    assert [word for word in words if both.count(word) != 1] == []


def test_a_consult_gets_only_the_answer_when_the_opening_tag_is_missing(embedded_client, provider):
    provider.on("", answer("Five? No.\n</think>\n\nFour."))
    assert embedded_client.ask().result["output"] == "Four."


@pytest.mark.parametrize("text", ["<think>Five? No.", "Five? No.\n</think>\n", "[THINK]Five?"])
def test_thoughts_alone_are_no_answer(embedded_client, provider, text):
    provider.on("", answer(text))
    assert outcomes(embedded_client.ask()) == ["empty", "ok"]


def test_a_section_that_the_prompt_asks_for_is_kept(embedded_client, provider):
    text = "<reasoning>Two and two.</reasoning>\nFour."
    provider.on("", answer(text))
    run = embedded_client.ask(prompt="Show your work in <reasoning> tags. What is 2 + 2?")
    assert run.result["output"] == text


@pytest.mark.parametrize("form", ["@\n</think>\n", "<think>@</thinking>", "[THINK]@[/THINK]"])
def test_the_plan_is_the_one_after_the_thoughts(embedded_client, provider, form):
    draft = json.dumps({"tasks": [{"id": "draft", "description": "Do it all at once."}]})
    provider.on("", answer(form.replace("@", f"Perhaps {draft}. No.") + json.dumps(SPLIT_PLAN)))
    run = embedded_client.run("analyze_requirements", requirements="Shorten URLs.")
    assert (len(run.result["tasks"]), len(provider.calls)) == (len(SPLIT_PLAN), 1)
