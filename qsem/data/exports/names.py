"""People's names and ids, in forms that can be compared."""

import re
import unicodedata
from functools import lru_cache

_NOBODY = re.compile(
    r"\[.*\]|anonymous|anon\.?|unknown|none|null|nan|n/a|et al\.?|\W*|null author.?id|deleted author"
    r"|A9999999999|A5317838346",
    re.IGNORECASE,
)
ORCID = r"(?:\d{4}-){3}\d{3}[\dX]"
_ID = re.compile(r"\d{6,}|A\d{4,}|[A-Z]{1,3}-\d{4}-\d{4}|" + ORCID, re.IGNORECASE)
_INITIALS = re.compile(r"(?:[^\W\d]\.[ -]*)+|[A-Z]{1,3}")


def is_placeholder(text: str) -> bool:
    return _NOBODY.fullmatch(text) is not None


def bare_id(text: str) -> str:
    """Without the address that OpenAlex and ORCID put before it."""
    return re.sub(r"^(https?://)?\S*\.org/(authors/)?", "", text.strip()).upper()


def is_id(text: str) -> bool:
    return _ID.fullmatch(bare_id(text)) is not None


@lru_cache(maxsize=2**18)
def name_key(name: str) -> str:
    """Given names first, without accents, case or punctuation: the same for 'Example, AB',
    'Example A.B.' and 'A. B. Éxample'.
    """
    surname, comma, given = (part.strip() for part in name.partition(","))
    if not comma:
        parts = surname.split()
        cut = next((i for i in range(1, len(parts)) if _INITIALS.fullmatch(" ".join(parts[i:]))), 0)
        # In 'Ab LI' the capitals are a surname, so only dots or a single letter make initials.
        if cut and not re.fullmatch(r"[A-Z]{2,}", parts[cut]):
            surname, given = " ".join(parts[:cut]), " ".join(parts[cut:])
    elif re.fullmatch(r"[A-Z]{2,4}", given):
        given = " ".join(given)
    letters = unicodedata.normalize("NFKD", f"{given} {surname}").casefold()
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return " ".join(re.findall(r"\w+", re.sub("['\u2019]", "", plain)))


def loose_key(name: str) -> str:
    """The first initial and the surname's last word, which spellings of one name tend to share."""
    words = name_key(name).split()
    return f"{words[0][0]} {words[-1]}" if words else ""


def may_be_one_name(one: str, other: str) -> bool:
    """The surnames end alike, the first given names are equal or one abbreviates the other, and the
    middle initials do not conflict.
    """
    if not loose_key(one) or loose_key(one) != loose_key(other):
        return False
    ours, theirs = (
        {word for word in name_key(name).split()[1:-1] if len(word) == 1} for name in (one, other)
    )
    if ours and theirs and ours.isdisjoint(theirs):
        return False
    short, long = sorted((name_key(name).split()[0] for name in (one, other)), key=len)
    return short == long or (long.startswith(short) and len(short) not in (2, 3))


def mentions(text: str, name: str) -> bool:
    """Whether a label, such as a file's name, has that name's surname among its words."""
    words = name_key(name).split()
    return bool(words) and words[-1] in _words(text)


def n_shared_words(text: str, name: str) -> int:
    """Initials do not count."""
    return len(_words(text) & {word for word in name_key(name).split() if len(word) > 1})


def _words(text: str) -> set[str]:
    return set(re.split(r"[\W_\d]+", name_key(text)))
