.version 1
.equ N 8
.input x i8[4,N]
.output y i8[4,N]

    load segment=constants offset=ramp sram=0 size=N
    loop count=4 end=done
    load segment=x offset=r1 sram=bank_bytes size=N signal=vector
    vadd d=2*bank_bytes a=bank_bytes b=0 n0=N \
         wait=load signal=store
    store segment=y offset=r1 sram=2*bank_bytes size=N wait=vector signal=sequencer
    add rd=r1 ra=r1 imm=N wait=store    # the next row
done:
    halt

ramp: .data i8 0, 1, 2, 3, 4, 5, 6, 7
