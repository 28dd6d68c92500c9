"""Keeps the credentials in a URI out of what is stored or shown."""

import re


def without_password(text: object) -> str | None:
    return None if text is None else re.sub(r"(?<=://)[^/]*@", "", str(text))
