"""Text that is safe to print and to store."""

import re

_CONTROL = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # colours and moves of the cursor
    r"|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # window titles and links
    r"|\x1b\([0-B]"  # a choice of character set, which `tput sgr0` prints
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
    r"|[\u202a-\u202e\u2066-\u2069]"  # these turn the text that follows round
)


def plain(text: str) -> str:
    """Remove control characters, by which a server's log or a name could steer the terminal."""
    return _CONTROL.sub("", text)
