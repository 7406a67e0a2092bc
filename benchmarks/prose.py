"""Seeded questions, rules and memos that compress no better than real ones.

Real text, one item a line under `zstd -9`: Polymarket's questions 0.29 of their size and its rules
0.12 (268 markets in ForecastBench), and a model's memos 0.36 (177 in Phil's ledger). Run this file
for the same figures on the text made here.
"""

import random
from compression import zstd

SYLLABLES = """al an ar ba bel bor ca cor da del do el en fa fer ga gor ha hel in is ja ka kin la
len li lo ma mar mi mo na nel no or pa per ra ren ri ro sa sen son ta ter to tu va ver vi wa
ya zo"""
NOUNS = """agreement album appeal approval auction ballot bill budget campaign candidate ceasefire
championship coalition committee contract court deadline debate decision deficit draft earnings
election embargo estimate filing final forecast hearing index inflation injury inquiry launch
lawsuit league lineup majority margin match meeting merger minister mission model nomination
offer opening outage output panel party payroll playoff poll primary quarter rainfall rally
ranking rate record referendum release report revenue review roster ruling runoff sanction
schedule season seat senate series session settlement shutdown speech statement storm strike
summit supply survey tariff temperature title tournament trade treaty trial turnout verdict vote"""
VERBS = """announces approves blocks cancels certifies changes confirms contests covers delays
ends exceeds extends favours follows includes leads limits lowers matches misses narrows
outweighs overturns precedes publishes raises reaches rejects replaces requires reverses revises
settles signals supports suspends trails triggers weakens widens"""
ADJECTIVES = """additional annual brief close comparable contested current daily early final formal
full historical initial interim joint large late latest likely limited local modest narrow
national official partial pending preliminary previous public recent regional regular revised
scheduled seasonal separate sharp short similar strong temporary typical unusual weak weekly"""
JOINS = "although, and, because, but, even if, since, so, unless, until, while, whereas"
LINKS = "after, against, before, despite, during, for, from, in, of, under, with, without"
MONTHS = "January February March April May June July August September October November December"
ASKS = """Will {a} win the {adjective} {noun} against {b}?
Will {a} announce a {adjective} {noun} by {date}?
Will the {a} {noun} be above {number} on {date}?
Will {a} and {b} reach a {noun} before {date}?
{a} vs. {b}: will the {noun} exceed {number}?"""
CLAUSES = """This market will resolve to "Yes" if {claim} by {date}, 11:59 PM ET.
Otherwise, this market will resolve to "No".
The primary resolution source will be official information from {a} (https://www.{site}.org/).
However, a consensus of credible reporting may also be used.
If the {noun} is postponed, this market will remain open until it has been completed.
If it is cancelled entirely, with no make-up date, this market will resolve 50-50.
Revisions to the data made after this market's timeframe will not be considered.
An announcement by {a} will qualify, regardless of whether or when it goes into effect.
In the case of a tie, the listed option that comes first in alphabetical order will be taken.
If no figure has been released by {date}, the most recent available figure will be used.
Statements by {b}, or by people who are not authorised to speak for {a}, will not count.
The figure will be taken to the precision at which the source publishes it, without rounding."""
_WORDS = [text.split() for text in (SYLLABLES, NOUNS, VERBS, ADJECTIVES, MONTHS)]
_SYLLABLES, _NOUNS, _VERBS, _ADJECTIVES, _MONTHS = _WORDS
_JOINS, _LINKS = JOINS.split(", "), LINKS.split(", ")


def name(rng):
    return "".join(rng.choices(_SYLLABLES, k=rng.randint(2, 3))).capitalize()


def claim(rng, subject):
    pick = rng.choice
    figure = pick(["", f" of {rng.uniform(1, 99):.1f}%", f" ({rng.randint(1, 9999):,})"])
    whose = pick(["the", f"{name(rng)}'s", f"{name(rng)} {name(rng)}'s"])
    return (
        f"{whose} {pick(_ADJECTIVES)} {pick(_NOUNS)}{figure} {pick(_VERBS)} the {pick(_NOUNS)} "
        f"{pick(_LINKS)} {pick([subject, name(rng), pick(_NOUNS)])}"
    )


def sentence(rng, subject):
    text = f"{claim(rng, subject)}, {rng.choice(_JOINS)} {claim(rng, subject)}."
    return text[0].upper() + text[1:]


def market_text(rng):
    """A subject, a question, and about 1 KB of rules: a few sentences of its own, then clauses."""
    a, date = name(rng), f"{rng.choice(_MONTHS)} {rng.randint(1, 28)}, 2027"
    slots = {
        "a": a, "b": name(rng), "site": a.lower(), "date": date, "claim": claim(rng, a),
        "noun": rng.choice(_NOUNS), "adjective": rng.choice(_ADJECTIVES),
        "number": rng.randint(2, 900),
    }  # fmt: skip
    first, *others = CLAUSES.splitlines()
    clauses = [first, *(clause for clause in others if rng.random() < 0.75)]
    own = " ".join(sentence(rng, a) for _ in range(rng.randint(1, 2)))
    rules = f"{own}\n\n{' '.join(clauses).format(**slots)}"
    return a, rng.choice(ASKS.splitlines()).format(**slots), rules


def memo(rng, subject):
    return " ".join(sentence(rng, subject) for _ in range(rng.choice((1, 2, 2, 3))))


if __name__ == "__main__":
    rng = random.Random(0)
    subjects, questions, rules = zip(*(market_text(rng) for _ in range(268)), strict=True)
    memos = [memo(rng, subject) for subject in subjects[:177]]
    for label, items in {"Questions": questions, "Rules": rules, "Memos": memos}.items():
        text = "\n".join(items).encode()
        share = len(zstd.compress(text, 9)) / len(text)
        print(f"{label}: {len(text) / len(items):.0f} bytes each, compressed to {share:.2f}")
