"""Streams a model's answer to one question: python ask.py MODEL QUESTION"""

import sys

import longskim

name, question = sys.argv[1:]
for piece in longskim.load(name).chat(question, max_tokens=1024):
    print(piece.reasoning, end="", file=sys.stderr)
    print(piece.content, end="", flush=True)
print()
