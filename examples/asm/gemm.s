# c = (a @ b) >> 12, rounded and clamped to int8, at 512x512x512, scheduled by hand.
#
# A block of 64 rows of `a` stays in the scratchpad while `b` streams past it in strips as wide as the array.
# Each step multiplies one strip, and meanwhile loads the next strip and a piece of the next block, and stores
# the step before. Blocks, strips and results lie in different banks. It needs 128 KiB and `cols` a power of two.
.version 1
.equ N 512
.equ BLOCK 64
.equ BLOCK_BYTES BLOCK*N
.equ PIECE BLOCK*cols
.equ STRIP N*cols
.equ STRIPS 2*BLOCK_BYTES
.equ RESULTS 3*BLOCK_BYTES

.input a i8[N,N]
.input b i8[N,N]
.output c i8[N,N]
.macs N*N*N

# r1, r2: the next piece of `a`, in its segment and in the scratchpad    r3: the current block
# r4: the next strip's column    r5, r6: the current and the next strip's slot    r7: the result's place in `c`
        load segment=a offset=0 sram=0 size=BLOCK_BYTES
        load segment=b offset=0 offset1=N sram=STRIPS sram1=cols size=cols n1=N signal=matrix
        add rd=r1 ra=r0 imm=BLOCK_BYTES
        matrix.sync signal=load          # The second strip's slot is free,
        store.sync signal=matrix         # and so are both results' slots.
        store.sync signal=matrix

        loop count=N/BLOCK end=done
        loop count=N/cols end=next_block
        add rd=r4 ra=r4 imm=cols
        and rd=r4 ra=r4 imm=N-1
        add rd=r6 ra=r5 imm=STRIP
        and rd=r6 ra=r6 imm=STRIP
        and rd=r2 ra=r1 imm=2*BLOCK_BYTES-1
        conv a=r3 a_width=BLOCK_BYTES out_w=BLOCK stride_x=N run=N w=r5+STRIPS w_row=cols n=cols \
             d=r5+RESULTS d_x=cols shift=12 rounding=up low=-128 high=127 wait=load+store signal=load+store
        load segment=b offset=r4 offset1=N sram=r6+STRIPS sram1=cols size=cols n1=N wait=matrix
        load segment=a offset=r1 sram=r2 size=PIECE signal=matrix
        store segment=c offset=r7 offset1=N sram=r5+RESULTS sram1=cols size=cols n1=BLOCK wait=matrix signal=matrix
        add rd=r1 ra=r1 imm=PIECE
        and rd=r1 ra=r1 imm=N*N-1
        add rd=r5 ra=r6
        add rd=r7 ra=r7 imm=cols
next_block:
        add rd=r3 ra=r3 imm=BLOCK_BYTES
        and rd=r3 ra=r3 imm=BLOCK_BYTES
        add rd=r7 ra=r7 imm=(BLOCK-1)*N
done:   halt
