"""What the arms' labels say: which arm is the control, and which combine two others."""

import re
from collections.abc import Sequence
from typing import NamedTuple

# In order of preference: an arm that was handled like the treated ones is the better control.
_CONTROL_WORDS = (
    r"(si|sh|sg)?([ck]ontr[oô]l(s|e|le)?|ctrl|ctl|cntrl)|con|témoin|reference",
    r"veh|vehi[ck]\w*|placebo|pbo|sham|mock",
    r"saline|nacl|d?pbs|dmso|isotype|iso|igg|scrambled?|water|buffer",
    r"untreated|unt|naive|none|no",
)
_NEUTRAL_WORDS = re.compile(
    r"group|arm|only|alone|treat\w*|drug|therapy|neg\w*|mice|[a-z]|ip|iv|po|sc|qd|bid|mg|ml|kg"
)
_POSITIVE = re.compile(r"\bpos(itive)?\b|\bactive\b")
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")
_PLUS = re.compile(r"\s*(?:\+|&|\bplus\b|\band\b)\s*")


class Reference(NamedTuple):
    code: int
    plain: bool
    """Whether its label, and no other, says that it is the control."""


class CombinationArms(NamedTuple):
    """The codes of three arms."""

    both: int
    first: int
    second: int


def find_reference(names: Sequence[str]) -> Reference:
    """The label that is most plainly a control's; else the one of zero doses; else the first."""
    ranks = {code: rank for code, name in enumerate(names) if (rank := _control_rank(name))}
    best = min(ranks, key=ranks.__getitem__, default=None)
    if best is not None and not ranks[best][0]:
        rivals = sum(rank[:2] == ranks[best][:2] for rank in ranks.values())
        return Reference(best, rivals == 1 and not ranks[best][1])
    if undosed := _undosed(names):
        numbered = [_NUMBER.findall(name) for name in names] == [
            [str(n)] for n in range(len(names))
        ]
        return Reference(undosed[0], len(undosed) == 1 and not numbered)
    return Reference(best or 0, False)


def find_combinations(names: Sequence[str], reference: int) -> list[CombinationArms]:
    """Arms called 'A + B' beside 'A' and 'B', and the inner cells of a grid of two doses."""
    agents = [_agents(name) for name in names]
    cells = [tuple(_NUMBER.split(name)) for name in names]
    found = []
    for code, (own, cell) in enumerate(zip(agents, cells, strict=True)):
        parts = [(agent,) for agent in own]
        if len(parts) == 2 and all(part in agents for part in parts):
            found.append(CombinationArms(code, *map(agents.index, parts)))
        elif len(cell) == len(origin := cells[reference]):
            doses = [place for place, piece in enumerate(cell) if piece != origin[place]]
            singles = [(*origin[:place], cell[place], *origin[place + 1 :]) for place in doses]
            if len(singles) == 2 and all(single in cells for single in singles):
                found.append(CombinationArms(code, *map(cells.index, singles)))
    return [combination for combination in found if reference not in combination]


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", text.lower())


def _preference(word: str) -> int | None:
    matches = (rank for rank, words in enumerate(_CONTROL_WORDS) if re.fullmatch(words, word))
    return next(matches, None)


def _is_control(text: str) -> bool:
    return any(_preference(word) is not None for word in _words(text))


def _control_rank(name: str) -> tuple[bool, bool, int, int] | None:
    """Lower is more like a control: a treatment beside it, other words, how many, which word."""
    if not _is_control(name) or _POSITIVE.search(" ".join(_words(name))):
        return None
    words = _words(name)
    others = [w for w in words if _preference(w) is None and not _NEUTRAL_WORDS.fullmatch(w)]
    treated = not all(map(_is_control, _PLUS.split(name.lower()))) or words[0] in others
    preference = min(rank for word in words if (rank := _preference(word)) is not None)
    return treated, bool(others), len(others), preference


def _undosed(names: Sequence[str]) -> list[int]:
    """Those whose numbers are all zero, apart from numbers that every label has (GDC0084)."""
    numbers = [{float(number) for number in _NUMBER.findall(name)} for name in names]
    common = set.intersection(*numbers) - {0}
    return [code for code, own in enumerate(numbers) if own - common == {0}]


def _agents(name: str) -> tuple[str, ...]:
    """'B + A + vehicle' has the agents b and a."""
    return tuple(part for part in _PLUS.split(name.lower().strip()) if not _is_control(part))
