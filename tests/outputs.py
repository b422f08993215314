"""Compare what an example prints with what the manual shows.

Another processor gives other draws, so an estimate need only be close. A finding must be the same.
"""

import itertools
import math
import re

NUMBER = re.compile(r"-?\d+(?:\.\d*)?(?:e[-+]\d+)?")
MANY = 20  # A smaller whole number is a finding, such as a count of clusters, or else a label.


def is_finding(number):
    return number.lstrip("-").isdigit() and abs(int(number)) < MANY


def usual_tolerance(printed, shown):
    """A count of rows may gain or lose a few. Other numbers may round the other way, and by 1%."""
    size = abs(float(shown))
    if shown.lstrip("-").isdigit():
        return round(math.sqrt(size) / 3)
    return min(map(_last_place, (printed, shown))) + size / 100  # Tables drop closing zeros.


def _last_place(number):
    digits, _, exponent = number.partition("e")
    return 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))


def alike(printed, shown, tolerances=()):
    """The words and the findings are the same, and each other number is within its tolerance.

    Any `tolerances` replace the usual ones. They go to those numbers in turn, over and over.
    """
    words = [re.sub(r"\s", "", NUMBER.sub("#", text)) for text in (printed, shown)]
    if words[0] != words[1]:
        return False
    given = itertools.cycle(tolerances)
    for new, old in zip(NUMBER.findall(printed), NUMBER.findall(shown), strict=True):
        allowed = 0 if is_finding(old) else next(given, usual_tolerance(new, old))
        if abs(float(new) - float(old)) > allowed * (1 + 1e-9):
            return False
    return True
