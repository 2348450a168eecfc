# For g2, identity 0x343cd9a6.
.version 1
.macs 23040
.input input_1 i8[1,5,4,8] segment=3 label="x"
.input input_2 i8[3,3,8,16] segment=4 label="w"
.input input_3 i32[16] segment=5 label="bias"
.output max_6 i8[1,5,4,16] segment=6 label="y"

# Layer 0: %sums, line 5 (conv2d)
    load segment=input_2 offset=0 sram=0x8000 size=1152  # 0
    load segment=input_3 offset=0 sram=0x8500 size=64  # 8
    load segment=input_1 offset=0 sram=0x18000 size=160 signal=matrix  # 16
    conv has_bias=1 a=0x18000 a_pitch=32 a_width=32 a_height=5 pad_top=1 pad_left=8 stride_x=8 kh=3 out_h=5 out_w=4 n=16 w=0x8000 w_row=16 w_ky=384 w_group=16 d_x=64 d_y=256 bias=0x8500 d_type=i32 run=24 wait=load signal=vector  # 24
# Layer 1: %y, line 6 (fused)
    vscale d=0x500 n0=320 a_type=i32 a=0 b_source=immediate imm=77 shift=16 rounding=away low=-128 high=127 wait=matrix  # 47
    vmax d=0x10000 n0=320 a=0x500 b_source=immediate signal=store  # 61
    store segment=max_6 offset=0 sram=0x10000 size=320 wait=vector  # 71
    halt  # 79
