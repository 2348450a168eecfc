# For g2f, identity 0xea140f48.
.version 1
.macs 1024
.input input_2 f16[8,8] segment=3 label="k" position=1
.input input_3 f16[8,8] segment=4 label="v" position=2
.input input_1 f16[8,8] segment=5 label="q" position=0
.output variable_4 f16[8,8] segment=6 label="out"

# Layer 0: %out, line 5 (attention)
    load segment=input_2 offset=0 offset1=16 offset2=2 sram=0 sram1=2 sram2=16 size=2 n1=8 n2=8  # 0
    load segment=input_1 offset=0 sram=0x8000 size=128 signal=matrix  # 8
    load segment=constants offset=0 sram=0x8100 size=16 signal=matrix  # 16
    load segment=input_3 offset=0 sram=0x18000 size=128 signal=matrix  # 24
    fconv a=0x8000 a_width=128 stride_x=16 out_w=8 n=8 w=0 w_row=16 w_group=16 d=0x100 d_x=32 run=16 wait=load signal=vector  # 32
    vffoldmax d=0 d1=4 n0=1 n1=8 a=0x100 a1=32 k0=8 ak0=4 ak1=32 wait=matrix  # 55
    vfmul d=0x200 n0=8 a=0 b_source=immediate imm=1052050675  # 64
    vfmax d=0x8000 n0=8 a=0x200 b_source=immediate imm=-8388609  # 74
    vfmul d=0x300 n0=64 a=0x100 b_source=immediate imm=1052050675  # 84
    vfsub d=0x400 d1=32 n0=8 n1=8 a=0x300 a1=32 b=0x8000 b1=4 b_source=splat  # 94
    vfexp d_type=f16 d=0 n0=64 a=0x400 signal=matrix  # 104
    fconv a=0 a_width=128 stride_x=16 out_w=8 n=1 w=0x8100 w_row=2 w_group=2 d=0x8000 d_x=4 run=16 wait=load+vector  # 111
    fconv a=0 a_width=128 stride_x=16 out_w=8 n=8 w=0x18000 w_row=16 w_group=16 d=0x10000 d_x=32 run=16 wait=load signal=vector  # 134
    vfdiv d_type=f16 d=0x100 d1=16 n0=8 n1=8 a=0x10000 a1=32 b=0x8000 b1=4 b_source=splat wait=matrix signal=store  # 157
    store segment=variable_4 offset=0 sram=0x100 size=128 wait=vector  # 167
    halt  # 175

.data hex 003c003c003c003c003c003c003c003c  # 0x0
