version: 1
instructions:
  vleaky:
    doc: Leaky ReLU, for a slope from 0 to 1.
    needs: float
    fields:
      alpha: {type: f32, default: 0.01, doc: The slope below zero.}
    lane: fmax(a, fmul(a, alpha))
    replaces: max(a, a * alpha)
