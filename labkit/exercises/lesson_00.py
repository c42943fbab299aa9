"""The first lesson's question. It has no exercises."""

from labkit.exercises.guesses import Guess

EXERCISES = ()

GUESSES = (
    Guess(
        "every_second_word",
        right="b",
        reasons={
            "a": "There are as many banks as lanes, but do these lanes reach them all? Work out "
            "the bank of lane 0, and that of lane 16.",
            "b": "The lanes reach only the 16 even banks. Lane 16 wants word 32, which shares "
            "bank 0 with lane 0's word. Two lanes queue at each of those banks.",
            "c": "That would need all the words to be in one bank. Lanes 0 and 1 want words 0 "
            "and 2, which are in different banks, and so are served together.",
        },
    ),
)
