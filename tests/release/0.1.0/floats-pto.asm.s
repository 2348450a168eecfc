# For g2f, identity 0xea140f48.
.version 1
.input input_1 f32[3,5] segment=3 label="a"
.input input_2 f32[3,5] segment=4 label="b"
.output fcvt_5 f16[3,5] segment=5 label="half"

# Layer 0: %sum, line 4 (add)
    load segment=input_1 offset=0 sram=0 size=60  # 0
    load segment=input_2 offset=0 sram=0x8000 size=60 signal=vector  # 8
# Layer 1: %product, line 5 (mul)
    load segment=input_1 offset=0 sram=0x8100 size=60 signal=vector  # 16
# Layer 0: %sum, line 4 (add)
    vfadd d=0x100 n0=15 a=0 b=0x8000 wait=load  # 24
# Layer 1: %product, line 5 (mul)
    vfmul d=0x200 n0=15 a=0x100 b=0x8100 wait=load  # 34
# Layer 2: %half, line 6 (cast)
    vfcvt d_type=f16 d=0x10000 n0=15 a=0x200 signal=store  # 44
    store segment=fcvt_5 offset=0 sram=0x10000 size=30 wait=vector  # 58
    halt  # 66
