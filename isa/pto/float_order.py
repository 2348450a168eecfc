"""The block sizes that affect how float tensor operations round. No machine changes them."""

#: A row of at least `INTERLEAVED_FROM` terms is summed as this many interleaved partial sums.
PARTIAL_SUMS = 8
INTERLEAVED_FROM = 16
#: More terms than this are folded in pieces of this length, and then the pieces' results.
FOLD_PIECE = 128
#: The keys that attention's running softmax takes at once.
KEY_BLOCK = 128
