# c = a @ b in int32, at 512x512x512, scheduled by hand for one core of g1 or g2.
#
# A block of rows of `a` stays in the scratchpad while `b` streams past it, through a ring of strips. The first
# block grows from a corner, so that the array has work as soon as one tile of each has come. The last strip is
# done in small pieces, so that little is left to store. Blocks, strips and results lie in different banks.
.version 1
.equ N 512
.equ T rows                              # A strip's width, and a tile's height
.equ BLOCK 4*T
.equ CORNER 3                            # Strips that the corner covers
.equ RING 8*T
.equ STRIPS sram_bytes/4
.equ RESULTS 3*sram_bytes/4
.equ SLOT 4*BLOCK*T

.input a i8[N,N]
.input b i8[N,N]
.output c i32[N,N]
.macs N*N*N

        load segment=a offset=0 sram=0 size=T*N
        loop count=RING/T-CORNER end=free
        matrix.sync signal=load          # The ring's other slots are free,
free:   store.sync signal=matrix         # and so are both results' slots.
        store.sync signal=matrix

# r1, r2: the strip's column in `b` and in `c`    r3, r4: the last tile's row in `a` and in `c`    r5: groups so far
        loop count=CORNER end=stream
        load segment=b offset=r1 offset1=N sram=r1+STRIPS sram1=RING size=T n1=N signal=matrix
        conv a=0 a_width=r3+T*N out_w=r1+T stride_x=N run=N w=r1+STRIPS w_row=RING w_group=cols n=cols \
             groups=T/cols d=RESULTS d_x=4*T d_type=i32 wait=load+store signal=store
        store segment=c offset=r2 offset1=4*N sram=RESULTS sram1=4*T size=4*T n1=r1+T wait=matrix signal=matrix
        load segment=a offset=r3+T*N sram=r3+T*N size=T*N signal=matrix
        conv a=r3+T*N a_width=T*N out_w=T stride_x=N run=N w=STRIPS w_row=RING w_group=cols n=cols \
             groups=r5+T/cols d=RESULTS+SLOT d_x=4*BLOCK d_type=i32 wait=load+store signal=store
        store segment=c offset=r4+4*T*N offset1=4*N sram=RESULTS+SLOT sram1=4*BLOCK size=r2+4*T n1=T \
              wait=matrix signal=matrix
        add rd=r1 ra=r1 imm=T
        add rd=r2 ra=r2 imm=4*T
        add rd=r3 ra=r3 imm=T*N
        add rd=r4 ra=r4 imm=4*T*N
        add rd=r5 ra=r5 imm=T/cols

# r2: the result's place in `c`    r6, r7, r8: the strip's, the result's and the block's slot    r9: the block in `a`
stream: loop count=(N/BLOCK)*(N/T)-CORNER-1 end=last
        and rd=r6 ra=r1 imm=RING-1
        load segment=b offset=r1 offset1=N sram=r6+STRIPS sram1=RING size=T n1=N wait=matrix signal=matrix
        conv a=r8 a_width=BLOCK*N out_w=BLOCK stride_x=N run=N w=r6+STRIPS w_row=RING w_group=cols n=cols \
             groups=T/cols d=r7+RESULTS d_x=4*T d_type=i32 wait=load+store signal=load+store
        store segment=c offset=r2 offset1=4*N sram=r7+RESULTS sram1=4*T size=4*T n1=BLOCK wait=matrix signal=matrix
        add rd=r1 ra=r1 imm=T
        add rd=r2 ra=r2 imm=4*T
        add rd=r7 ra=r7 imm=SLOT
        and rd=r7 ra=r7 imm=SLOT
        branch condition=lt ra=r1 imm=N target=last
        add rd=r1 ra=r0                  # The next block loads while the array empties the ring.
        add rd=r2 ra=r2 imm=4*(BLOCK-1)*N
        add rd=r9 ra=r9 imm=BLOCK*N
        and rd=r8 ra=r9 imm=BLOCK*N
        load segment=a offset=r9 sram=r8 size=BLOCK*N

last:   load segment=b offset=N-T offset1=N sram=STRIPS+RING-T sram1=RING size=T n1=N wait=matrix
        loop count=BLOCK/T end=done
        load.sync signal=matrix
        conv a=r8 a_width=T*N out_w=T stride_x=N run=N w=STRIPS+RING-T w_row=RING w_group=cols n=cols \
             groups=T/cols d=r10+RESULTS+2*SLOT d_x=4*T d_type=i32 wait=load signal=store
        store segment=c offset=r2 offset1=4*N sram=r10+RESULTS+2*SLOT sram1=4*T size=4*T n1=T wait=matrix
        add rd=r2 ra=r2 imm=4*T*N
        add rd=r8 ra=r8 imm=T*N
        add rd=r10 ra=r10 imm=4*T*T
done:   halt
