version: 1
instructions:
  vabsdiff:
    doc: The distance between two numbers.
    lane: max(a - b, b - a)
    replaces: sub(max(a, b), min(a, b))
