"""People's names and ids, in forms that can be compared. All matching of names is done here.

Names with one `name_key` are the same name. `may_be_one_name` says whether two could be spellings of
one person's. `mentions` and `n_shared_words` say how far any text, such as a file's name, fits a name.
"""

import re
import unicodedata
from functools import lru_cache

from qsem.data.cells import grouped

ORCID = r"(?:\d{4}-){3}\d{3}[\dX]"
# The ids of Scopus, of OpenAlex, of the Web of Science, and ORCIDs.
_ID = re.compile(r"\d{6,}|A\d{4,}|[A-Z]{1,3}-\d{4}-\d{4}|" + ORCID, re.IGNORECASE)
_PLACEHOLDER = re.compile(
    r"\[.*\]|anonymous|anon\.?|unknown|none|null|nan|n/a|et al\.?|others|"
    r"\W*|null author.?id|deleted author"
    r"|A9999999999|A5317838346",  # OpenAlex's ids for an unknown and for a deleted author
    re.IGNORECASE,
)
_INITIALS = re.compile(r"(?:[^\W\d]\.[ -]*)+|[A-Z]{1,3}")
_RUN_OF_INITIALS = re.compile(r"[A-Z]{2,4}")
_WEB_ADDRESS = re.compile(r"^(https?://)?\S*\.(org|net)/(api/)?(authors/)?")
_WORD = re.compile(r"\w+")
_TITLES = {"dr", "prof", "professor", "phd", "jr", "sr", "ii", "iii"}
_PARTICLES = {"van", "von", "der", "den"}
# Unicode does not take these letters apart into a plain one and an accent.
_PLAIN_LETTERS = str.maketrans(
    {
        "ø": "o",
        "ł": "l",
        "đ": "d",
        "ð": "d",
        "ħ": "h",
        "\u0131": "i",
        "æ": "ae",
        "œ": "oe",
        "þ": "th",
    }
)
# An umlaut is written with or without an e. At the end of a word, as in Xue, the e is no such thing.
_E_OF_AN_UMLAUT = re.compile(r"(?<=[aou])e(?=[^\W\d])")


def is_placeholder(text: str) -> bool:
    """Return whether a name or id stands for an unknown author, as "[Anonymous]" does."""
    return _PLACEHOLDER.fullmatch(text) is not None


def bare_id(text: str) -> str:
    """Return an id without the web address that OpenAlex, ORCID and INSPIRE put before it.

    The id of a database is returned in capitals.
    """
    bare = text.strip()
    if "/" in bare:
        bare = _WEB_ADDRESS.sub("", bare)
    return bare.upper() if _ID.fullmatch(bare) else bare


def is_id(text: str) -> bool:
    """Return whether the text has the form of an author's id."""
    return _ID.fullmatch(bare_id(text)) is not None


@lru_cache(maxsize=2**18)
def name_key(name: str) -> str:
    """Return a name with the given names first, and without accents, capitals or punctuation.

    "Example, AB", "Example A.B." and "A. B. Éxample" all become "a b example".
    """
    letters = unicodedata.normalize("NFKD", _given_names_first(name)).casefold()
    if not letters.isascii():
        letters = "".join([letter for letter in letters if not unicodedata.combining(letter)])
    without_apostrophes = letters.replace("'", "").replace("\u2019", "")
    return " ".join(_WORD.findall(without_apostrophes))


def plain_name(name: str) -> str:
    """Return the `name_key` with plain letters for such as ø and ł, as the report's search does."""
    return name_key(name).translate(_PLAIN_LETTERS)


def _given_names_first(name: str) -> str:
    """Move the given names that follow a comma, or the initials at the end, to the front."""
    surname, comma, given_names = name.partition(",")
    if not comma:
        return _initials_first(name)
    given_names = given_names.strip()
    if _RUN_OF_INITIALS.fullmatch(given_names):
        given_names = " ".join(given_names)  # "AB" is two initials.
    return f"{given_names} {surname}"


def _initials_first(name: str) -> str:
    """Turn "Example A.B." into "A.B. Example". Leave a name without such initials as it is."""
    words = name.split()
    for start in range(1, len(words)):
        if not _INITIALS.fullmatch(" ".join(words[start:])):
            continue
        # In "Ab LI" the capitals are a surname, so only dots or a single letter make initials.
        if re.fullmatch(r"[A-Z]{2,}", words[start]):
            return name
        return " ".join(words[start:] + words[:start])
    return name


@lru_cache(maxsize=2**18)
def _words(name: str) -> list[str]:
    """Return the words of a `name_key` without titles, and alike in all ways to write an umlaut."""
    return [_E_OF_AN_UMLAUT.sub("", word) for word in _written_words(name)]


@lru_cache(maxsize=2**18)
def _written_words(name: str) -> list[str]:
    """Return the words of a `plain_name` without titles."""
    return [word for word in plain_name(name).split() if word not in _TITLES]


def loose_key(name: str) -> str:
    """Return the first initial and the surname's last word, which most spellings of a name share."""
    words = _words(name)
    if not words:
        return ""
    return f"{words[0][0]} {words[-1]}"


def may_be_one_name(first: str, second: str) -> bool:
    """Return whether two names could be spellings of one person's name.

    They may differ in spaces and in which part comes first, as "Yumeng Shi" and "Shi Yu-meng" do.
    Otherwise one's surname must be part of the other's, and their given names must not conflict.
    """
    first_words, second_words = sorted([_words(first), _words(second)], key=len)
    if not first_words:
        return False
    # As written too, since the e of "Xuefeng" passes for an umlaut's, and that of "Xue Feng" does not.
    for words_of in (_words, _written_words):
        first_letters = "".join(words_of(first))
        second_letters = "".join(words_of(second))
        if len(first_letters) == len(second_letters) and first_letters in 2 * second_letters:
            return True
    if first_words[-1] not in _surnames(second_words) and second_words[-1] not in first_words[1:]:
        return False
    first_initials = _further_initials(first, second)
    second_initials = _further_initials(second, first)
    if first_initials and second_initials and first_initials.isdisjoint(second_initials):
        return False
    goes_by_middle_name = len(second_words[0]) == 1 and len(first_words[0]) > 1
    if goes_by_middle_name and first_words[0] in second_words[1:-1]:
        return True

    shorter, longer = sorted([first_words[0], second_words[0]], key=len)
    if len(shorter) not in (2, 3):
        return longer.startswith(shorter)
    # Such a word is often a whole name: "Li" does not abbreviate "Ling", as "Th." or "Md" would.
    if f"{shorter}." in f"{first} {second}".casefold() or not re.search("[aeiouy]", shorter):
        return re.match(".*".join(shorter), longer) is not None
    return shorter == longer


def _further_initials(name: str, other: str) -> set[str]:
    """Return the initials of those `_further_names` that can tell a name from the other.

    A middle word that both have cannot, and may be a surname's, as "De" in "Example, Ab De".
    "Van" is a given name too, but counts as one only where the other spells out theirs.
    """
    neutral_words = {word for word in _words(other)[1:-1] if len(word) > 1}
    if all(len(word) == 1 for word in _further_names(other)):
        neutral_words |= _PARTICLES
    return {word[0] for word in _further_names(name) - neutral_words}


def _further_names(name: str) -> set[str]:
    """Return the given names or initials after the first, as "hu" for "Example, Ab-Hu".

    Without a comma, a whole word in the middle may be part of the surname. So may "van" or "de".
    """
    given_names = name.partition(",")[2].split() or _initials_first(name).split()[:1]
    given_words = _words(" ".join(part for part in given_names if not part.islower()))
    return {word for word in _words(name)[1:-1] if len(word) == 1 or word in given_words}


def _surnames(words: list[str]) -> set[str]:
    """Return what may be a name's surname: any word but the first, or its last two as one."""
    return {*words[1:], "".join(words[1:][-2:])}


class NameIndex:
    """Names, arranged so that the spellings of one can be found without trying them all."""

    def __init__(self, names: list[str]) -> None:
        self._names_of_key = grouped(map(loose_key, names), names)

    def spellings_of(self, name: str) -> list[str]:
        """Return the names with the `loose_key` of this one, for which `may_be_one_name` holds."""
        alike = self._names_of_key.get(loose_key(name), [])
        return [other for other in alike if may_be_one_name(name, other)]


def mentions(label: str, name: str) -> bool:
    """Return whether a label, such as a file's name, has this name's surname among its words."""
    return surname_key(name) in label_words(label)


def surname_key(name: str) -> str | None:
    """Return the surname's last word, or None if the name has no word."""
    words = _words(name)
    return words[-1] if words else None


def n_shared_words(label: str, name: str) -> int:
    """Count the words of a name that a label has too. Initials do not count."""
    name_words = {word for word in _words(name) if len(word) > 1}
    return len(label_words(label) & name_words)


def label_words(label: str) -> set[str]:
    """Split a label into words, also at digits and underscores."""
    return set(re.split(r"[\W_\d]+", " ".join(_words(label))))
