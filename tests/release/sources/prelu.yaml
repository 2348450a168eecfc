version: 1
instructions:
  vprelu:
    doc: PReLU of quantised `a`, with the slopes `b`.
    types: [i8]
    fields: {a_zero: i8, b_zero: i8, zero: i8, up: i32, up_shift: &shift {bits: 6, max: 62}, down: i32, down_shift: *shift}
    lane: |
      x = int32(a - a_zero)
      y = int32(x if x >= 0 else x * int32(b - b_zero))
      scaled = scale(y, up if x >= 0 else down, up_shift if x >= 0 else down_shift, ROUNDING_DOUBLE)
      clamp(scaled + zero, -128, 127)
    # What `compile --emit tensor` shows for TFLite's PRELU.
    replaces: |
      above = requantize(a, up, a_zero=a_zero, shift=up_shift, rounding=double, low=0, high=256, dtype=i16)
      below = qmul(min(a, a_zero), b, a_zero=a_zero, b_zero=b_zero, multiplier=down, shift=down_shift,
                   rounding=double, low=-256, high=256, dtype=i16)
      requantize(above + below, 1, zero=zero, dtype=i8)
