"""The sizes of the RTL's buffers, which the specification does not fix."""

#: Lines that a scratchpad reader may have asked for and not handed on.
READER_DEPTH = 8
#: Results that may wait for their bank before the pipeline behind them stops: a skid buffer's two.
WRITER_DEPTH = 2
#: The prefetch buffer, and the aligned block within which a fetch stays.
FETCH_BUFFER_BYTES = 256
FETCH_BLOCK_BYTES = 64
#: The longest burst. None crosses a multiple of this many bus words.
BURST_BEATS = 16
LOAD_BEATS_IN_FLIGHT = 64
STORE_BURSTS_AWAITING_DATA = 16
STORE_BURSTS_AWAITING_RESPONSE = 64
#: Instructions that a unit may have started and not retired.
MAX_STARTED = 16
