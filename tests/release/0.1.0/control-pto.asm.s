# For g1, identity 0x51612e03.
.version 1
.input input_2 i32[1] segment=3 label="last" position=1
.input input_1 i32[8,6] segment=4 label="a" position=0
.output variable_3 i32[8,6] segment=5 label="seen"
.output variable_5 i32[1,6] segment=6 label="total"
.output read_24 i32[1,6] segment=7 label="second row"

# Layer 0: inputs (inputs)
    vfill d_type=i32 d=0 n0=48 signal=store  # 0
    store segment=variable_3 offset=0 sram=0 size=192 wait=vector signal=vector  # 10
# Layer 2: %zero, line 7 (TEXPANDS)
    vfill d_type=i32 d=0 n0=6 wait=store signal=store  # 18
# Layer 3: %total, line 8 (loop)
    store segment=variable_5 offset=0 sram=0 size=24 wait=vector signal=vector  # 28
    load segment=input_2 offset=0 sram=0x100 size=4  # 36
    load segment=constants offset=0 sram=0x8000 size=4 signal=vector  # 44
    vmax d_type=i32 d=0x180 n0=1 a_type=i32 a=0x100 b_type=i32 b=0x8000 wait=load  # 52
    load segment=constants offset=4 sram=0x8080 size=4 signal=vector  # 62
    vmin d_type=i32 d=0 n0=1 a_type=i32 a=0x180 b_type=i32 b=0x8080 wait=load+store  # 70
    vector.sync signal=sequencer  # 80
    fetch rd=r2 sram=0 wait=vector  # 81
    add rd=r1 ra=r2  # 83
    vector.sync signal=load+store  # 85
    store.sync signal=load+vector  # 86
    load.sync signal=store+vector  # 87
    load.sync wait=store+vector  # 88
    store.sync wait=load+vector  # 89
    vector.sync wait=load+store  # 90
    add rd=r3 ra=r0  # 91
    loop count=r1 end=L321  # 93
    add rd=r1 ra=r3 imm=r3+r3+r3+r3+r3  # 97
    add rd=r1 ra=r1 imm=r1+r1+r1  # 104
    load segment=input_1 offset=r1 sram=0 size=24  # 109
    add rd=r1 ra=r3  # 118
    vfill d_type=i32 d=0x100 n0=1 imm=r1  # 120
    vand d_type=i32 d=0x8100 n0=1 a_type=i32 a=0x100 b_source=immediate imm=1  # 131
    load segment=constants offset=8 sram=0x200 size=4 signal=vector  # 141
    vmax d_type=i32 d=0x8180 n0=1 a_type=i32 a=0x200 b_type=i32 b=0x8100 wait=load  # 149
    load segment=constants offset=8 sram=0x280 size=4 signal=vector  # 159
    vxor d_type=i32 d=0x300 n0=1 a_type=i32 a=0x280 b_type=i32 b=0x8180 wait=load  # 167
    vmov d_type=u32 d=0x380 n0=1 a_type=i32 a=0x300  # 177
    vmin d_type=u32 d=0x400 n0=1 a_type=u32 a=0x380 b_source=immediate imm=1  # 184
    vmov d_type=i32 d=0x480 n0=1 a_type=u32 a=0x400  # 194
    vmul d_type=i32 d=0x180 n0=1 a_type=i32 a=0x480 b_source=immediate imm=-1  # 201
    vector.sync signal=sequencer  # 211
    fetch rd=r2 sram=0x180 wait=vector  # 212
    add rd=r1 ra=r2 imm=1  # 214
    load.sync signal=store+vector  # 216
    vector.sync signal=load+store  # 217
    load.sync wait=vector  # 218
    store.sync wait=load+vector  # 219
    vector.sync wait=load  # 220
    branch ra=r1 target=L257  # 221
    load segment=variable_5 offset=0 sram=0x8200 size=24 signal=vector  # 224
    vadd d_type=i32 d=0x8000 n0=6 a_type=i32 a=0x8200 b_type=i32 wait=load  # 232
    vmov d_type=i32 d=0x80 n0=6 a_type=i32 a=0x8000  # 242
    load.sync signal=store+vector  # 249
    vector.sync signal=load+store  # 250
    load.sync wait=vector  # 251
    store.sync wait=load+vector  # 252
    vector.sync wait=load  # 253
    branch target=L287  # 254
L257:
    load segment=variable_5 offset=0 sram=0x8280 size=24 signal=vector  # 257
    vsub d_type=i32 d=0x8000 n0=6 a_type=i32 a=0x8280 b_type=i32 wait=load  # 265
    vmov d_type=i32 d=0x80 n0=6 a_type=i32 a=0x8000  # 275
    load.sync signal=store+vector  # 282
    vector.sync signal=load+store  # 283
    load.sync wait=vector  # 284
    store.sync wait=load+vector  # 285
    vector.sync wait=load  # 286
L287:
    add rd=r1 ra=r3 imm=r3+r3+r3+r3+r3  # 287
    add rd=r1 ra=r1 imm=r1+r1+r1  # 294
    store segment=variable_3 offset=r1 sram=0x80 size=24  # 299
    store segment=variable_5 offset=0 sram=0x80 size=24  # 308
    store.sync signal=load+vector  # 316
    load.sync wait=store  # 317
    vector.sync wait=store  # 318
    add rd=r3 ra=r3 imm=1  # 319
# Layer 4: %second, line 21 (TLOAD)
L321:
    load segment=variable_3 offset=0x18 sram=0x500 size=24 signal=store  # 321
    store segment=read_24 offset=0 sram=0x500 size=24 wait=load  # 329
    halt  # 337

.data hex 050000000700000000000000  # 0x0
