# c = a @ b in int32, at 512x512x512, scheduled by hand for the four cores of g3.
#
# Each core keeps a block of rows of `a` while `b` streams past it in strips. The cores write different rows of
# `c`, so they need no events. With a quarter of the bus each, what counts is how soon the array has work. So the
# first square of `c` grows by quarters, and takes its sums in parts, which the vector unit adds: a part of a
# tile comes sooner than all of it. The last strip is done in small pieces, so that little is left to store.
.version 1
.equ N 512
.equ T 32                                # A strip is a bus word wide, and a piece as high as the array
.equ BLOCK N/4
.equ H BLOCK/2                           # The side of a quarter of the square
.equ PARTS 4
.equ PART N/PARTS
.equ STRIP N*T
.equ SLOT 4*BLOCK*T
.equ SQUARE_B BLOCK*N                    # The block lies at 0. No two of these share a bank.
.equ STRIPS SQUARE_B+N*BLOCK
.equ SUMS STRIPS+2*STRIP
.equ RESULTS SUMS+4*BLOCK*BLOCK

.input a i8[N,N]
.input b i8[N,N]
.output c i32[N,N]
.macs N*N*N

# r9, r10: the core's block in `a` and in `c`
        spawn core=1 target=second
        spawn core=2 target=third
        spawn core=3 target=fourth
        branch target=start
fourth: add rd=r9 ra=r9 imm=BLOCK*N
third:  add rd=r9 ra=r9 imm=BLOCK*N
second: add rd=r9 ra=r9 imm=BLOCK*N
start:  add rd=r10 ra=r9 imm=r9
        add rd=r10 ra=r10 imm=r10
        vector.sync signal=matrix        # Both results' slots are free.
        vector.sync signal=matrix
        add rd=r14 ra=r0 imm=2           # The first part is added to an immediate 0.

# r11, r12, r13: the part's start in a row of `a`, in `b` and in SQUARE_B    r14: `b_source`
part:   load segment=a offset=r9+r11 offset1=N sram=r11 sram1=N size=PART n1=H
        load segment=b offset=r12 offset1=N sram=r13+SQUARE_B sram1=BLOCK size=H n1=PART signal=matrix
        load segment=a offset=r9+r11+H*N offset1=N sram=r11+H*N sram1=N size=PART n1=H signal=matrix
        load segment=b offset=r12+H offset1=N sram=r13+SQUARE_B+H sram1=BLOCK size=H n1=PART signal=matrix
        conv a=r11 a_pitch=N a_width=PART a_height=H out_h=H run=PART w=r13+SQUARE_B w_row=BLOCK \
             w_group=cols n=cols groups=H/cols d=RESULTS d_y=4*H d_type=i32 wait=load+vector signal=vector
        vadd d=SUMS d1=4*BLOCK a=RESULTS a1=4*H b=SUMS b1=4*BLOCK \
             b_source=r14 n0=H n1=H d_type=i32 a_type=i32 b_type=i32 wait=matrix signal=matrix+store
        conv a=r11+H*N a_pitch=N a_width=PART a_height=H out_h=H run=PART w=r13+SQUARE_B w_row=BLOCK \
             w_group=cols n=cols groups=H/cols d=RESULTS+SLOT d_y=4*H d_type=i32 wait=load+vector signal=vector
        vadd d=SUMS+H*4*BLOCK d1=4*BLOCK a=RESULTS+SLOT a1=4*H b=SUMS+H*4*BLOCK b1=4*BLOCK \
             b_source=r14 n0=H n1=H d_type=i32 a_type=i32 b_type=i32 wait=matrix signal=matrix+store
        conv a=r11 a_pitch=N a_width=PART a_height=H out_h=H run=PART w=r13+SQUARE_B+H w_row=BLOCK \
             w_group=cols n=cols groups=H/cols d=RESULTS d_y=4*H d_type=i32 wait=load+vector signal=vector
        vadd d=SUMS+4*H d1=4*BLOCK a=RESULTS a1=4*H b=SUMS+4*H b1=4*BLOCK \
             b_source=r14 n0=H n1=H d_type=i32 a_type=i32 b_type=i32 wait=matrix signal=matrix+store
        conv a=r11+H*N a_pitch=N a_width=PART a_height=H out_h=H run=PART w=r13+SQUARE_B+H w_row=BLOCK \
             w_group=cols n=cols groups=H/cols d=RESULTS+SLOT d_y=4*H d_type=i32 wait=vector signal=vector
        vadd d=SUMS+H*4*BLOCK+4*H d1=4*BLOCK a=RESULTS+SLOT a1=4*H b=SUMS+H*4*BLOCK+4*H b1=4*BLOCK \
             b_source=r14 n0=H n1=H d_type=i32 a_type=i32 b_type=i32 wait=matrix signal=matrix+store
        add rd=r11 ra=r11 imm=PART
        add rd=r12 ra=r12 imm=PART*N
        add rd=r13 ra=r13 imm=PART*BLOCK
        add rd=r14 ra=r0
        branch ra=r11 imm=N target=square
        store.sync wait=vector           # These sums are not yet whole.
        store.sync wait=vector
        store.sync wait=vector
        store.sync wait=vector
        branch target=part

# r1, r2: the strip's column in `b` and in `c`, after the square    r7: its slot, and its result's
square: load segment=b offset=BLOCK offset1=N sram=STRIPS sram1=T size=T n1=N signal=matrix
        load segment=b offset=BLOCK+T offset1=N sram=STRIPS+STRIP sram1=T size=T n1=N signal=matrix
        store segment=c offset=r10 offset1=4*N sram=SUMS sram1=4*BLOCK size=4*H n1=H wait=vector
        store segment=c offset=r10+H*4*N offset1=4*N sram=SUMS+H*4*BLOCK sram1=4*BLOCK size=4*H n1=H wait=vector
        store segment=c offset=r10+4*H offset1=4*N sram=SUMS+4*H sram1=4*BLOCK size=4*H n1=H wait=vector
        store segment=c offset=r10+H*4*N+4*H offset1=4*N sram=SUMS+H*4*BLOCK+4*H sram1=4*BLOCK size=4*H n1=H \
              wait=vector
        loop count=(N-BLOCK)/T-1 end=last
        branch condition=ge ra=r1 imm=2*T target=reuse
        conv a=0 a_width=BLOCK*N out_w=BLOCK stride_x=N run=N w=r7+STRIPS w_row=T w_group=cols n=cols \
             groups=T/cols d=r7+RESULTS d_x=4*T d_type=i32 wait=load+vector signal=load+store
        branch target=put
reuse:  conv a=0 a_width=BLOCK*N out_w=BLOCK stride_x=N run=N w=r7+STRIPS w_row=T w_group=cols n=cols \
             groups=T/cols d=r7+RESULTS d_x=4*T d_type=i32 wait=load+store signal=load+store
put:    store segment=c offset=r10+r2+4*BLOCK offset1=4*N sram=r7+RESULTS sram1=4*T size=4*T n1=BLOCK \
              wait=matrix signal=matrix
        branch condition=ge ra=r1 imm=N-BLOCK-2*T target=step
        load segment=b offset=r1+BLOCK+2*T offset1=N sram=r7+STRIPS sram1=T size=T n1=N wait=matrix signal=matrix
step:   add rd=r1 ra=r1 imm=T
        add rd=r2 ra=r2 imm=4*T
        add rd=r7 ra=r7 imm=STRIP
        and rd=r7 ra=r7 imm=STRIP

# r3: the piece's row in the block    r4: its group's column    r5: its place in SUMS
last:   loop count=BLOCK/T end=done
        loop count=T/cols end=below
        conv a=r3 a_width=T*N out_w=T stride_x=N run=N w=r4+STRIPS+STRIP w_row=T n=cols \
             d=r5+SUMS d_x=4*cols d_type=i32 wait=load signal=store
        load.sync signal=matrix
        store segment=c offset=r10+r2+4*BLOCK offset1=4*N sram=r5+SUMS sram1=4*cols size=4*cols n1=T wait=matrix
        add rd=r2 ra=r2 imm=4*cols
        add rd=r4 ra=r4 imm=cols
        add rd=r5 ra=r5 imm=4*T*cols
below:  add rd=r2 ra=r2 imm=4*T*(N-1)
        add rd=r3 ra=r3 imm=T*N
        add rd=r4 ra=r0
done:   halt
