"""What a question is about: its names, numbers and other words, in a form that news can match."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

MAX_KEYWORDS = 8

_COMMON = frozenset(
    re.findall(
        r"\w+",
        """a about above after against an and another any are as at be been before below between by
        can could did do does during each end for from get had has have he her his how if in into is
        it its least less many more most much next no not of on once or other out over she than that
        the their there they this to under until up v versus vs was were what when where whether
        which while who will with within would yes yet""",
    )
)
_CALENDAR = re.compile(
    r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|"
    r"oct(ober)?|nov(ember)?|dec(ember)?|(mon|tues|wednes|thurs|fri|satur|sun)day|"
    r"utc|gmt|e[sd]?t|pm|am|q[1-4]"
)
# Words that venues capitalise, but that are no part of a name.
_MARKET_WORDS = frozenset(
    re.findall(
        r"\w+",
        """announce beat close cut dip down exceed highest hike hit lowest price reach release
        resign say sign spread total win winner wins""",
    )
)
_INSIDE_NAMES = frozenset({"of", "de", "da", "del", "la", "van", "von", "bin", "al"})
LONG_FORMS = {
    "US": "United States", "USA": "United States", "UK": "United Kingdom", "EU": "European Union",
    "UN": "United Nations", "AI": "Artificial intelligence", "UAE": "United Arab Emirates",
    "Fed": "Federal Reserve", "ECB": "European Central Bank", "WHO": "World Health Organization",
    "BTC": "Bitcoin", "ETH": "Ethereum", "NYC": "New York City", "GOP": "Republican Party",
}  # fmt: skip

_DOTTED = re.compile(r"\b(?:[A-Z]\.){2,}")
_POSSESSIVE = re.compile(r"(?<=\w\w)['\u2019]s\b")
_WORD = re.compile(r"\d+(?:[.,]\d+)*[^\W_]*|[^\W_]+(?:&[^\W_]+)?")
_WRITTEN = re.compile(r"[^\W_]+(?:(?:[-&'\u2019.]|(?<=\d)[,:](?=\d))[^\W_]+)*|\S")
_ENDING = re.compile(r"(?<=.{3})(?:ians?|ese|ing|ed|ies|es|(?<!s)s)$")


@dataclass(frozen=True)
class Subject:
    """As written, in the question's order. Dates are left out: a deadline is no subject."""

    names: tuple[str, ...]
    numbers: tuple[str, ...]
    others: tuple[str, ...]

    @property
    def keywords(self) -> list[str]:
        """Single words, names first, in lower case apart from such as "US". None is an operator."""
        named = [word for name in self.names for word in _WORD.findall(name) if _counts(word)]
        rest = [word for part in (*self.others, *self.numbers) for word in _WORD.findall(part)]
        words = (word if word.isupper() else word.lower() for word in (*named, *rest))
        return list(dict.fromkeys(words))[:MAX_KEYWORDS]

    def without(self, title: str) -> Subject:
        """The rest of the subject, for searching within a page that has this title."""
        known = set(terms(title))
        names = tuple(name for name in self.names if not known.issuperset(terms(name)))
        others = tuple(word for word in self.others if not known.issuperset(terms(word)))
        return Subject(names, self.numbers, others)


def subject_of(text: str) -> Subject:
    words = _WRITTEN.findall(_POSSESSIVE.sub(" ;", _undotted(text)))
    names: list[list[str]] = []
    numbers, others, naming = [], [], False
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        was_naming, naming = naming, False
        if _is_name(word) or (was_naming and _goes_on(word, after)):
            if not was_naming or word in LONG_FORMS or (before in LONG_FORMS and word != "Open"):
                # "2026 World Cup" is a name, and "in March 2026 Apple" has none of that kind.
                names.append([before] if _is_year(before) and before in numbers else [])
            names[-1].append(word)
            naming = True
        elif word[0].isdigit():
            dated = _is_date(before) or (_is_date(after) and len(word) <= 4) or ":" in word
            if not dated and not (_is_year(word) and (before == "," or not _is_name(after))):
                numbers.append(word)
        elif word[0].isalnum() and _counts(word) and not _is_date(word):
            others.append(word)
    numbers = [number for number in numbers if not _is_year(number)]
    parts = (map(" ".join, names), numbers, others)
    return Subject(*(tuple(dict.fromkeys(part)) for part in parts))


def terms(text: str) -> list[str]:
    """Stems in order, so that "U.S. strikes" meets "United States strike"."""
    return [term for word in _WORD.findall(_undotted(text)) for term in _stems(word)]


@lru_cache(maxsize=65_536)
def _stems(word: str) -> tuple[str, ...]:
    if word in LONG_FORMS:
        return tuple(terms(LONG_FORMS[word]))
    if word[0].isdigit():
        return (re.sub(r"(?<=\d)k$", "000", word.lower().replace(",", "")),)
    if not _counts(word):
        return ()
    plain = "".join(c for c in unicodedata.normalize("NFKD", word) if not unicodedata.combining(c))
    return (re.sub(r"(?<=.{3})[aeiouy]+$", "", _ENDING.sub("", plain.casefold())),)


def _undotted(text: str) -> str:
    return _DOTTED.sub(lambda match: match[0].replace(".", ""), text)


def _counts(word: str) -> bool:
    return word in LONG_FORMS or word.isdigit() or (len(word) > 1 and word.lower() not in _COMMON)


def _is_date(word: str) -> bool:
    return bool(_CALENDAR.fullmatch(word.lower()))


def _is_year(word: str) -> bool:
    return bool(re.fullmatch(r"20\d\d(-\d\d)?", word))


def _is_name(word: str) -> bool:
    if word == "X":
        return True
    capitalised = word[:1].isalpha() and not word.islower()
    return capitalised and _counts(word) and not (_is_date(word) or word.lower() in _MARKET_WORDS)


def _goes_on(word: str, after: str) -> bool:
    """The "of" in "Bank of Japan", and the number in "Artemis 3" or "S&P 500"."""
    if word == "May":
        return not after[:1].isdigit()
    if word in _INSIDE_NAMES:
        return _is_name(after)
    return bool(re.fullmatch(r"\d{1,3}(\.\d)?", word)) and after != "%" and not _is_date(after)
