"""The few words that presenter mode shows three rows high, to match Textual's digits."""

_LETTERS = {
    "A": ("┏━┓", "┣━┫", "╹ ╹"),
    "C": ("┏━╸", "┃  ", "┗━╸"),
    "D": ("┳━┓", "┃ ┃", "┻━┛"),
    "E": ("┏━╸", "┣╸ ", "┗━╸"),
    "G": ("┏━╸", "┃╺┓", "┗━┛"),
    "I": ("╻", "┃", "╹"),
    "L": ("╻  ", "┃  ", "┗━╸"),
    "M": ("┏┳┓", "┃┃┃", "╹ ╹"),
    "N": ("┏┓╻", "┃┗┫", "╹ ╹"),
    "P": ("┏━┓", "┣━┛", "╹  "),
    "S": ("┏━┓", "┗━┓", "┗━┛"),
    "T": ("╺┳╸", " ┃ ", " ╹ "),
    "U": ("╻ ╻", "┃ ┃", "┗━┛"),
    "-": ("   ", "╺━╸", "   "),
}


def large(word: str) -> str:
    return "\n".join("".join(_LETTERS[letter][row] for letter in word) for row in range(3))
