def printable(text: str) -> str:
    """With control characters escaped, so that it stays on its line and commands nothing."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
