# For g1, identity 0x51612e03.
.version 1
.macs 11900
.input input_1 i8[34,70] segment=3 label="a"
.input input_2 i8[70,5] segment=4 label="b"
.output variable_3 i32[34,5] segment=5 label="c"

# Layer 1: line 5 (loop)
    vfill d_type=i32 d=0 n0=160  # 0
    load segment=input_1 offset=0 offset1=70 sram=0x280 sram1=64 size=64 n1=32  # 10
    load segment=input_2 offset=0 sram=0x8000 size=320 signal=matrix  # 18
    conv a=0x280 a_width=1024 stride_x=64 out_w=16 n=5 w=0x8000 w_row=5 w_group=5 d=0x8180 d_x=20 d_type=i32 run=64 wait=load  # 26
    conv a=0x680 a_width=1024 stride_x=64 out_w=16 n=5 w=0x8000 w_row=5 w_group=5 d=0x82c0 d_x=20 d_type=i32 run=64 signal=vector  # 49
    vadd d_type=i32 d=0x280 n0=160 a_type=i32 a=0x8180 b_type=i32 wait=matrix signal=load  # 72
    load segment=input_1 offset=0x40 offset1=70 sram=0 sram1=6 size=6 n1=32 wait=vector  # 82
    load segment=input_2 offset=0x140 sram=0x8000 size=30 signal=matrix  # 90
    conv a=0 a_width=192 stride_x=6 out_w=32 n=5 w=0x8000 w_row=5 w_group=5 d=0x8080 d_x=20 d_type=i32 run=6 wait=load signal=vector  # 98
    vadd d_type=i32 d=0 n0=160 a_type=i32 a=0x8080 b_type=i32 b=0x280 wait=matrix signal=store  # 121
    store segment=variable_3 offset=0 sram=0 size=640 wait=vector signal=load+vector  # 131
# Layer 2: line 5 (loop)
    vfill d_type=i32 d=0 n0=10 wait=store  # 139
    load segment=input_1 offset=0x8c0 offset1=70 sram=0x80 sram1=64 size=64 n1=2 wait=store  # 149
    load segment=input_2 offset=0 sram=0x8000 size=320 signal=matrix  # 157
    conv a=0x80 a_width=128 stride_x=64 out_w=2 n=5 w=0x8000 w_row=5 w_group=5 d=0x8180 d_x=20 d_type=i32 run=64 wait=load signal=vector  # 165
    vadd d_type=i32 d=0x80 n0=10 a_type=i32 a=0x8180 b_type=i32 wait=matrix signal=load  # 188
    load segment=input_1 offset=0x900 offset1=70 sram=0 sram1=6 size=6 n1=2 wait=vector  # 198
    load segment=input_2 offset=0x140 sram=0x8000 size=30 signal=matrix  # 206
    conv a=0 a_width=12 stride_x=6 out_w=2 n=5 w=0x8000 w_row=5 w_group=5 d=0x8080 d_x=20 d_type=i32 run=6 wait=load signal=vector  # 214
    vadd d_type=i32 d=0 n0=10 a_type=i32 a=0x8080 b_type=i32 b=0x80 wait=matrix signal=store  # 237
    store segment=variable_3 offset=0x280 sram=0 size=40 wait=vector  # 247
    halt  # 255
