"""Separate what a prompt asks from the code and logs pasted into it, and cut it into words."""

import re
from dataclasses import dataclass
from itertools import dropwhile

# A request comes before or after its attachments, so the two ends of a long text are enough.
HEAD_CHARS = 4000
TAIL_CHARS = 2000
HEAD_WORDS = 90
TAIL_WORDS = 40

# Dropped from the start of a sentence, where the verb says most about the task.
_PLEASANTRIES = re.compile("please|pls|can|could|would|you|hi|hey|hello|ok|so|now|then|also|and")

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Chinese, Japanese and Korean are read as overlapping pairs of characters. Devanagari is named
# because its vowel signs are not \w. The pattern is slow to compile, so that waits for first use.
_WORD = rf"(?=([{_UNSPACED}]{{2}}))|((?:[^\W_{_UNSPACED}]|[\u0900-\u0963]){{1,24}})"
_SENTENCE_END = r"[.!?:;]\s|[\n\u3002\uff01\uff1f]"
_PASTED_LINE = r"""(?x)
    (?:\t|\ \ ) (?! \s*+ (?: [-*]\  | \d+[.)]\  | (?:[\w,'.-]++\ ){3} [^=(){}\[\]]*$ ) )
                                                    # indented, but not a list item or a sentence
  | (?:def|class|import|func|fn|function|const|let|var|public|private|export|package)
    \ (?= \S+$ | (?:\S+\ ){0,3}? (?:=|\S+[(:]|\{) )
  | (?:SELECT|FROM|WHERE|INSERT|Traceback)\  | [<{}+$] | @[\w.]+(?:\(|$) | \#include | \#! | //
  | [\w.\[\]]+ (?: \ [-+:]?=\  | \( )               # an assignment or a call
  | .* (?: [{}] | \)[:;] )$
  | \[? (?: \d{4}-\d\d-\d\d | \d\d:\d\d:\d\d | (?:DEBUG|INFO|WARN|WARNING)[]:] )    # a log line
"""
_FAULT_REPORT = (
    r"[a-z](?:Error|Exception)\b|Traceback|\bat \S+ ?\(.{1,80}:\d|(?:error|ERROR|fatal|panic)[:\[]"
)


@dataclass(frozen=True, slots=True)
class TokenizedPrompt:
    """A prompt's request, as sentences of lower-case words, and the little that the rest shows."""

    sentences: list[list[str]]
    has_pasted_code: bool
    asks_question: bool
    reports_fault: bool

    @property
    def words(self) -> list[str]:
        return [*sentence for sentence in self.sentences]


def tokenize(text: str) -> TokenizedPrompt:
    """Cut a prompt's request into sentences and words, in bounded time however long it is."""
    request, pasted = _separate(text)
    if not re.search(_WORD, request):
        request, pasted = pasted, ""
    parts = [part for part in re.split(_SENTENCE_END, request) if part]
    if len(parts) > HEAD_WORDS + TAIL_WORDS:
        del parts[HEAD_WORDS:-TAIL_WORDS]
    sentences = [list(dropwhile(_PLEASANTRIES.fullmatch, split_words(part))) for part in parts]
    return TokenizedPrompt(
        sentences=_both_ends(sentences),
        has_pasted_code=bool(pasted.strip()),
        asks_question="?" in request or "\uff1f" in request,
        reports_fault=any(re.search(_FAULT_REPORT, part) for part in (request, pasted)),
    )


def split_words(text: str) -> list[str]:
    return [pair or word for pair, word in re.findall(_WORD, text.lower())]


def stem(word: str) -> str:
    """A crude root. Cutting at seven letters also joins most inflections of other languages."""
    for suffix in ("ing", "ed", "es", "s", "e"):
        if word.endswith(suffix) and len(word) - len(suffix) >= 3:
            return word.removesuffix(suffix)[:7]
    return word[:7]


def _separate(text: str) -> tuple[str, str]:
    """Split a text into its request and its pasted material."""
    if len(text) <= HEAD_CHARS + TAIL_CHARS:
        return _sort_lines(text.strip(), fenced=False)
    head = _sort_lines(text[:HEAD_CHARS].strip(), fenced=False)
    # The cut may fall inside a line or a fence. An odd number of fences means that it did.
    tail_text = text[-TAIL_CHARS:].rstrip().split("\n", 1)[-1]
    tail = _sort_lines(tail_text, fenced=tail_text.count("```") % 2 == 1)
    return f"{head[0]}\n{tail[0]}", f"{head[1]}\n{tail[1]}"


def _sort_lines(text: str, *, fenced: bool) -> tuple[str, str]:
    request: list[str] = []
    pasted: list[str] = []
    for part in text.split("```"):
        for line in part.splitlines():
            is_pasted = fenced or re.match(_PASTED_LINE, line.rstrip())
            (pasted if is_pasted else request).append(line)
        fenced = not fenced
    return "\n".join(request), "\n".join(pasted)


def _both_ends(sentences: list[list[str]]) -> list[list[str]]:
    """Keep only the first and the last words of a long request."""
    tail_start = sum(map(len, sentences)) - TAIL_WORDS
    kept = []
    position = 0
    for sentence in sentences:
        words = [w for i, w in enumerate(sentence, position) if i < HEAD_WORDS or i >= tail_start]
        position += len(sentence)
        if words:
            kept.append(words)
    return kept
