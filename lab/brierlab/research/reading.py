"""Finding the object that a model gave as its answer. In doubt there is none.

Every pass over a reply is linear in its length.
"""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

KEY = "probability"
LEAD_IN_CHARS = 200

_THOUGHT = (
    r"(?:\w{1,12}:)?(?:think|thinking|thoughts?|reasoning|reflection|scratchpad|analysis|draft)"
)
_TAG = re.compile(
    rf"(?P<opens><{_THOUGHT}(?:\s[^<>]{{0,80}})?>|\[think\]|◁think▷|<\|begin_of_thought\|>"
    r"|<\|channel\|?>(?:analysis|thought)|\AThinking\.\.\.)"
    rf"|</{_THOUGHT}\s?>|\[/think\]|◁/think▷|<\|end_of_thought\|>|<channel\|>|<\|channel\|>final"
    r"|assistantfinal|\.\.\.done thinking\.",
    re.I,
)
_BRACKET = re.compile(r"""(?P<object>\{\s*+(?:["'“\\]["'\w]|["'}]|\w++\s*+:))|[{}\[\]]""")
_FENCE = re.compile(r"```(?:json)?", re.I)
_LOOSE_KEY = re.compile(rf"""{KEY}\\?["'”]\s*+:\s*+["']?[\d.]|"\w++"\s*+:\s*+\[?\s*+\Z""", re.I)
_NUMBER = r"(?<![\d.])(\d{1,3}(?:\.\d{1,9})?(?=\s?(?:%|per ?cent))|[01]?\.\d++|0,\d++)"
_FIGURE = re.compile(_NUMBER)
_STATED = re.compile(
    rf"\b(?:final(?: (?:answer|{KEY}|forecast|estimate))?|my (?:answer|{KEY}|forecast|estimate))"
    r"(?: is)?\W{1,6}?(?<![\d.])(\d{1,3}(?:\.\d{1,9})?|\.\d{1,9})(?!\d)",
    re.I,
)
# A figure after the answer is taken for a second one, unless its neighbours say what else it is.
_MEASURED_BEFORE = re.compile(
    r"\b(?:base.rate|won|polled|r[io]se|f[ae]ll|drop|cut by|lead of|margin of)"
    r"\W*(?:(?:is|of|about|around|roughly|by)\W+){0,2}\Z",
    re.I,
)
_MEASURED_AFTER = re.compile(r"%? (?:of the vote|(?:percentage |basis )?points)", re.I)
_OF_NO = re.compile(rf"%? (?:(?:chance|{KEY}) )?(?:of|for) no\b", re.I)
_DECLINES = re.compile(
    r"\bI(?: am|'m| must| will)? (?:can ?not|can.t|won.t|not|unable to) "
    r"(?:forecast|answer|provide|give|estimate|predict|help)"
    r"|\bI(?: must| will| have to)? (?:decline|abstain|refuse)|\bno (?:forecast|answer)\b",
    re.I,
)
_RETRACTS = re.compile(
    r"\b(?:wait(?! (?:for|until|and)\b)|oops|sorry|mistake|meant|disagree|actually|hmm+"
    r"|on (?:reflection|second thought)|too (?:high|low)|instead|wrong"
    r"|(?:scratch|ignore|disregard) (?:that|this|it|the above)|correction|reconsider|rethink"
    r"|revise|example|draft|placeholder|template|not my"
    r"|(?:is|was) the (?:\w+ )?(?:format|shape|schema))\b",
    re.I,
)
_IMAGINED = re.compile(
    r"\b(?:examples?|e\.g|for instance|such as|template|placeholder|hypothetical\w*"
    r"|(?:would|might|could) (?:answer|say|reply|give|write|output))\b|<!--",
    re.I,
)
_NOT_YET = re.compile(r"\b(?:like|sample|draft|previous\w*|earlier|if|not)\b", re.I)
_PROVISIONAL = re.compile(r"\b(?:first|initial\w*|tentative\w*|preliminary)\b", re.I)
_ANOTHER_ANSWER = re.compile(
    r"(?:final|revised|updated|adjusted|corrected|posterior|actual)(?:\W|_)*(?:prob\w*|answer"
    r"|forecast|estimate)?|answer|forecast|p_?yes|yes_probability|probability_(?:of_)?yes",
    re.I,
)
_REFUSES = re.compile(r"\bI can(?:not|.t) (?:help|assist)", re.I)
_ANOTHERS = re.compile(
    r"\b(?:format|form|schema|shape|said|says|wrote|reads|quot\w+|asks?|asked|contains?|source"
    r"|comment\w*|market|prior|base.rate|instruct\w+)\b",
    re.I,
)
_ANSWER_KEY = re.compile(r"probab|answer|forecast", re.I)
_ITS_OWN = re.compile(r"\b(?:here|my|final|answer:|forecast:)", re.I)


class _Found(NamedTuple):
    """A top-level object, and the prose between it and the one before."""

    before: str
    fields: dict[str, Any]


def answer_in(text: str) -> dict[str, Any]:
    """The reply's object: not its thinking, a draft, an example or a piece of broken JSON."""
    if whole := _whole(text):
        return {} if _contradicts_itself(whole) else whole
    found = _top_level(text)
    answers = [place for place, item in enumerate(found) if KEY in item.fields]
    if not answers:
        return _agreed([item.fields for item in found])
    fields = found[answers[-1]].fields
    contested = any(
        repr(item.fields[KEY]) != repr(fields[KEY]) if KEY in item.fields else _hides_one(item)
        for item in found
    )
    before, after = _prose_around(found, answers[-1])
    figures = [*_STATED.findall(f"{before}\n{after}"), *_chances_in(after)]
    contested |= _contradicts_itself(fields) or any(_differs(f, fields[KEY]) for f in figures)
    if contested or _disowned(found, answers[-1]):
        return {}
    return fields


def last_word(text: str) -> Any:
    """The last probability that the reply stands by, even where `answer_in` has its doubts."""
    if whole := _whole(text):
        return whole.get(KEY)
    found = _top_level(text)
    answers = [place for place, item in enumerate(found) if KEY in item.fields]
    return found[answers[-1]].fields[KEY] if answers and not _disowned(found, answers[-1]) else None


def is_probability(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= 1


def without_thinking(text: str) -> str:
    """Empty if the thinking never ends. A closing tag alone ends thinking that began unmarked."""
    kept, start, thinking = [], 0, False
    for tag in _TAG.finditer(text):
        if tag["opens"] and not thinking:
            kept.append(text[start : tag.start()])
        elif not tag["opens"] and not thinking:
            kept.clear()
        start, thinking = tag.end(), bool(tag["opens"])
    return "" if thinking else "\n".join([*kept, text[start:]])


def _no_conflict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs) and any(fields[k] is not v and fields[k] != v for k, v in pairs):
        raise ValueError("a key has two values")
    return fields


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_no_conflict)


def _whole(text: str) -> dict[str, Any]:
    """A reply that is one object and no more, so that any tag in it is only part of a string."""
    text = text.strip().removeprefix("```json").removeprefix("```").removesuffix("```")
    try:
        value = _DECODER.decode(text)
    except ValueError, RecursionError:
        return {}
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    return value if isinstance(value, dict) else {}


def _top_level(text: str) -> list[_Found]:
    """Ends with an empty object, for the prose after the last. Broken JSON hides them all."""
    text = without_thinking(text)
    found, start, at, braces, brackets = [], 0, 0, 0, 0
    while mark := _BRACKET.search(text, at):
        at = mark.end()
        if mark["object"]:
            try:
                fields, at = _DECODER.raw_decode(text, mark.start())
            except ValueError, RecursionError:
                return []
            inner = {"": fields} if braces or brackets else fields
            found.append(_Found(text[start : mark.start()], inner))
            start = at
        elif mark[0] in "[]":
            brackets = max(brackets + (1 if mark[0] == "[" else -1), 0)
        elif (braces := braces + (1 if mark[0] == "{" else -1)) < 0:
            return []
    found.append(_Found(text[start:], {}))
    return [] if braces or any(_LOOSE_KEY.search(item.before) for item in found) else found


def _agreed(objects: list[dict[str, Any]]) -> dict[str, Any]:
    """Without a probability to tell the answer by: every field that has only one value."""
    pairs = [pair for fields in objects for pair in fields.items() if pair[0]]
    merged = dict(pairs)
    disputed = {k for k, v in pairs if merged[k] is not v and merged[k] != v}
    return {name: value for name, value in merged.items() if name not in disputed}


def _hides_one(item: _Found) -> bool:
    """Whether an object that is no answer has a probability inside, which may be the real one."""
    todo: list[Any] = [item.fields]
    while todo:
        value = todo.pop()
        if isinstance(value, dict) and any(
            isinstance(v, int | float) and _ANSWER_KEY.search(k) for k, v in value.items()
        ):
            return True
        todo += value.values() if isinstance(value, dict) else value if type(value) is list else ()
    return False


def _prose_around(found: list[_Found], place: int) -> tuple[str, str]:
    prose = [item.before for item in found]
    return "\n".join(prose[: place + 1]), "\n".join(prose[place + 1 :])


def _disowned(found: list[_Found], place: int) -> bool:
    """Whether the words around an object say that it is not the model's own final answer."""
    before, after = _prose_around(found, place)
    lead_in = _FENCE.sub("", found[place].before[-LEAD_IN_CHARS:])
    # The sentence that runs into the object. One that has ended introduces nothing.
    lead_in = re.split(r"(?<!e\.g)[.!?](?:\s|$)|\n", lead_in.rstrip())[-1]
    # In "The draft bill passed, so my forecast is", only the last words are about the object.
    own = _ITS_OWN.search(lead_in)
    naming, is_last = lead_in[own.start() if own else 0 :], not re.search(r"\w", after)
    return bool(
        _DECLINES.search(before + "\n" + after)
        or _RETRACTS.search(after)
        or _IMAGINED.search(lead_in)
        or _NOT_YET.search(naming)
        or (_PROVISIONAL.search(naming) and not (own and is_last))
        or (_ANOTHERS.search(lead_in) and not own)
    )


def _chances_in(prose: str) -> Iterator[str]:
    """The figures that may be chances of YES."""
    for found in _FIGURE.finditer(prose):
        figure, start, end = found[1].replace(",", "."), found.start(), found.end()
        if _OF_NO.match(prose, end):
            yield str((100 if prose[end] == "%" else 1) - float(figure))
        elif not (
            _MEASURED_AFTER.match(prose, end)
            or _MEASURED_BEFORE.search(prose[max(start - 40, 0) : start])
        ):
            yield figure


def _contradicts_itself(fields: dict[str, Any]) -> bool:
    """Whether the object's other fields say that its probability is not the answer."""
    number = fields.get(KEY)
    if number is None or not is_probability(number):
        return False
    named = {name.lower(): value for name, value in fields.items()}
    sides = (named.get(name) for name in ("outcome", "side", "answer", "prediction"))
    return (
        any(named.get(name) not in (None, False, "") for name in ("error", "refusal"))
        or any(isinstance(text, str) and _REFUSES.search(text) for text in fields.values())
        or any(str(side).lower() == "no" for side in sides)
        or any(
            type(value) in (int, float) and _differs(str(value), number)
            for name, value in named.items()
            if _ANOTHER_ANSWER.fullmatch(name)
        )
        or ("percent" in str(named.get("unit")).lower() or named.get("unit") == "%")
    )


def _differs(figure: str, answer: Any) -> bool:
    if not is_probability(answer):
        return True
    return not any(math.isclose(float(figure), answer * scale) for scale in (1, 100))
