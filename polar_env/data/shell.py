"""Quoting the words of a command that a message offers."""

import re
import shlex
import sys


def shell_word(text: str) -> str:
    """One argument of a command. It gets double quotes where they serve, since cmd.exe knows no others.

    >>> print(shell_word("my runs/a"), shell_word("gnn,checkpoint=a"))
    "my runs/a" gnn,checkpoint=a
    """
    if shlex.quote(text) == text:
        return text
    if sys.platform != "win32" and re.search(r'["$`\\!]', text):
        return shlex.quote(text)
    return '"' + re.sub(r'(\\+)("|$)', r"\1\1\2", text).replace('"', '""') + '"'
